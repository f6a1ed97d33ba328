import json
import random
from datetime import UTC, datetime

import pytest
from agent_framework import Content, Message

from cosmos_memory_provider import Artifacts, DurableHistoryProvider, MemoryBank

from ..cli.azure_commands import cli_fixture  # noqa: F401
from ..marks import on_sqlite
from .test_session_store import put, pytestmark, sessions  # noqa: F401

LARGE = random.Random(2).randbytes(2**21 + 9)
PICTURE = Content.from_data(LARGE[:50_000], "image/png")


async def fill(bank):
    await DurableHistoryProvider(bank, user_id="ines").save_messages("s1", [Message("user", ["Walrus.", PICTURE])])
    await put(sessions(bank), "s1", {"step": "walrus", "user:pet": "walrus", "app:motd": "hello"})
    await Artifacts(bank, "ines").save("walrus", b"", mime_type="a/b")
    await Artifacts(bank, "ines").save("walrus", b"second", mime_type="a/b")
    await Artifacts(bank, "ines", thread_id="s1").save("scan", LARGE, mime_type="image/png")


async def exported(bank):
    return [each async for each in bank.export("ines")] + [each async for each in bank.export_app_state()]


@pytest.fixture
async def local(tmp_path, embedder, clock):
    async with MemoryBank(tmp_path / "local.db", embedder=embedder, clock=clock, namespace="elsewhere") as bank:
        yield bank


@pytest.mark.parametrize("direction", ["in", "out"])
async def test_everything_moves_between_stores(open_roomy_bank, local, direction):
    source, target = (local, open_roomy_bank())[:: 1 if direction == "in" else -1]
    await fill(source)
    lines = [json.dumps(record) for record in await exported(source)]
    assert max(map(len, lines)) < 2_000_000
    assert await target.load(map(json.loads, lines)) == len(lines)
    assert await target.load(map(json.loads, lines)) == 0
    await source.erase("ines")

    assert [json.dumps(record) for record in await exported(target)] == lines
    [message] = await DurableHistoryProvider(target, user_id="ines").get_messages("s1")
    assert (message.text, message.contents[1].uri) == ("Walrus.", PICTURE.uri)
    assert (await sessions(target).get("s1")).state == {"step": "walrus", "user:pet": "walrus", "app:motd": "hello"}
    assert (await Artifacts(target, "ines", thread_id="s1").load("scan")).data == LARGE
    assert await Artifacts(target, "ines").save("walrus", b"", mime_type="a/b") == 2


async def test_erase_leaves_only_the_apps_state(open_roomy_bank, backend, request):
    bank = open_roomy_bank()
    await fill(bank)
    await open_roomy_bank().erase("ines")
    assert [(each["user_id"], each["key"]) for each in await exported(bank)] == [(None, "app:motd")]
    assert not any(word in backend.dump() for word in ("walrus", "ines", "scan", '"data"'))
    if backend.name == "cosmos":
        assert request.getfixturevalue("storage").sizes() == []
        assert {each["type"] for each in backend.cosmos.documents()} <= {"about", "head", "app_state"}


@on_sqlite
async def test_a_damaged_export_is_refused_and_leaves_no_half_file(local, bank):
    await fill(local)
    records = await exported(local)
    start = next(at for at, each in enumerate(records) if each.get("name") == "scan")
    scan, *chunks = records[start : start + 4]
    [exchange] = [each for each in records if each["type"] == "history"]
    for damaged, words in [
        ([scan, *chunks[:2]], "all of its chunks"),
        ([scan, *reversed(chunks)], "in order"),
        (chunks, "does not follow"),
        ([scan, *chunks[:2], chunks[2] | {"data": "?"}], "not base64"),
        ([scan, *chunks[:2], chunks[2] | {"data": ""}], "size"),
        ([scan | {"mime_type": "a\nb"}], "mime_type"),
        ([exchange | {"messages": '[{"role": "user"}]'}], "messages"),
        ([exchange | {"messages": "{"}], "messages"),
    ]:
        with pytest.raises(ValueError, match=words):
            await bank.load(damaged)
    assert await exported(bank) == []


async def test_the_command_line_carries_all_of_it(local, cli, tmp_path, clock):
    clock.now = datetime.now(UTC)  # the commands go by the real clock
    await fill(local)
    options = ["--namespace", "elsewhere", "--store"]
    whole = (await cli("export", *options, tmp_path / "local.db")).out
    assert (
        whole.count("app:motd") == 1
        and "app:motd" not in (await cli("export", "--user", "ines", *options, "local.db")).out
    )
    report = json.loads((await cli("import", "-", "--json", *options, "copy.db", piped=whole.encode())).out)
    assert (report["users"], report["added"]) == (1, len(await exported(local)))
    assert (await cli("export", *options, "copy.db")).out == whole
