import asyncio
import base64
import random
import subprocess
import sys

import pytest

from cosmos_memory_provider import Artifacts, ConfigurationError, StoreError

from ..marks import on_cosmos, on_sqlite

MIB = 2**20
LARGE = random.Random(1).randbytes(2 * MIB + 5)


def stored(backend, data):
    return base64.b64encode(data[:30]).decode().lower() in backend.dump()


async def test_versions_count_from_zero_and_outlive_the_bank(open_bank, clock):
    files = Artifacts(open_bank(), "ines")
    assert await files.save("report", b"first", mime_type="text/plain; charset=utf-8") == 0
    assert await files.save("report", bytearray(range(256)), mime_type="image/png") == 1
    assert await files.save("empty", b"", mime_type="text/plain") == 0

    files = Artifacts(open_bank(), "ines")
    latest = await files.load("report")
    assert (latest.data, latest.mime_type, latest.version, latest.at) == (bytes(range(256)), "image/png", 1, clock())
    assert (await files.load("report", version=0)).data == b"first"
    assert (await files.load("empty")).data == b""
    assert await files.load("report", version=2) is await files.load("other") is None
    assert await files.versions("report") == [0, 1]
    assert await files.names() == ["empty", "report"]


async def test_users_threads_and_namespaces_are_apart(bank, open_bank):
    shelves = [
        Artifacts(bank, "ines"),
        Artifacts(bank, "ines", thread_id="t1"),
        Artifacts(bank, "ines", thread_id="t2"),
        Artifacts(bank, "omar", thread_id="t1"),
        Artifacts(open_bank(namespace="other"), "ines"),
    ]
    for number, files in enumerate(shelves):
        assert await files.save("a", b"x" * number, mime_type="text/plain") == 0
    assert [len((await files.load("a")).data) for files in shelves] == [0, 1, 2, 3, 4]
    assert [await files.names() for files in shelves] == [["a"]] * 5
    assert [(each.thread_id, each.size) for each in await shelves[0].catalog()] == [(None, 0), ("t1", 1), ("t2", 2)]
    assert [each.thread_id for each in await shelves[1].catalog()] == ["t1"]


async def test_names_are_data(bank):
    names = ["../../x", "a/b", "a\\b", "A", "a", "a ", "' OR 1=1 --", "user:x", "報告書?#", "\0\n", "é" * 256]
    files = Artifacts(bank, "ines")
    for name in names:
        assert await files.save(name, name.encode(), mime_type="text/plain") == 0
    assert await files.names() == sorted(names)
    assert [(await files.load(name)).data.decode() for name in names] == names


async def test_concurrent_saves_each_get_their_own_version(open_bank):
    replicas = [Artifacts(open_bank(), "ines") for _ in range(3)]
    numbers = await asyncio.gather(*(replicas[n % 3].save("a", bytes([n]), mime_type="a/b") for n in range(15)))
    assert sorted(numbers) == list(range(15))
    assert [(await replicas[0].load("a", version=number)).data[0] for number in numbers] == list(range(15))


@on_cosmos
async def test_a_save_whose_answer_is_lost_is_one_version(bank, cosmos):
    files = Artifacts(bank, "ines")
    await files.save("a", b"0", mime_type="a/b")
    cosmos.fail("commit-then-disconnect", on="batch")
    assert await files.save("a", b"1", mime_type="a/b") == 1
    assert await files.versions("a") == [0, 1]


async def test_delete_removes_every_version_and_its_bytes(bank, backend):
    files = Artifacts(bank, "ines")
    for _ in range(2):
        await files.save("diagnosis", LARGE[:99], mime_type="a/b")
    await files.save("other", b"stays", mime_type="a/b")
    assert stored(backend, LARGE)
    await files.delete("diagnosis")
    await files.delete("never saved")
    assert await files.names() == ["other"]
    assert not stored(backend, LARGE) and "diagnosis" not in backend.dump()
    assert await files.save("diagnosis", b"", mime_type="a/b") == 0


@on_sqlite
@pytest.mark.parametrize(
    ("name", "data", "mime_type", "error", "words"),
    [
        ("", b"", "a/b", ValueError, "name"),
        (1, b"", "a/b", TypeError, "name"),
        ("a", "text", "a/b", TypeError, "data must be bytes"),
        ("a", b"", "text", ValueError, "mime_type"),
        ("a", b"", "text/html\r\nSet-Cookie: a", ValueError, "mime_type"),
        ("a", b"", "text/html\n", ValueError, "mime_type"),
    ],
)
async def test_bad_arguments_are_named(bank, name, data, mime_type, error, words):
    with pytest.raises(error, match=words):
        await Artifacts(bank, "ines").save(name, data, mime_type=mime_type)


@on_cosmos
async def test_sizes_without_a_storage_account(bank):
    files = Artifacts(bank, "ines")
    with pytest.raises(ValueError, match="64 MiB"):
        await files.save("a", bytes(64 * MIB + 1), mime_type="a/b")
    with pytest.raises(ConfigurationError, match="BLOB_ENDPOINT"):
        await files.save("a", LARGE[: MIB + 1], mime_type="a/b")
    assert await files.save("a", LARGE[:MIB], mime_type="a/b") == 0
    assert (await files.load("a")).data == LARGE[:MIB]


@on_cosmos
async def test_a_cosmos_key_does_not_open_blob_storage(open_bank, backend, cosmos):
    bank = open_bank(backend.store(blob_endpoint=cosmos.url))
    with pytest.raises(ConfigurationError, match="SAS token"):
        await Artifacts(bank, "ines").save("a", LARGE, mime_type="a/b")


@pytest.mark.parametrize("way", ["delete", "forget_thread", "erase"])
async def test_large_ones_come_back_whole_and_go_completely(open_roomy_bank, backend, request, way):
    def held():
        return request.getfixturevalue("storage").sizes() if backend.name == "cosmos" else stored(backend, LARGE[MIB:])

    await Artifacts(open_roomy_bank(), "ines", thread_id="t1").save("scan", LARGE, mime_type="a/b")
    bank = open_roomy_bank()
    files = Artifacts(bank, "ines", thread_id="t1")
    assert (await files.load("scan")).data == LARGE
    assert held() == ([len(LARGE)] if backend.name == "cosmos" else True)
    match way:
        case "delete":
            await files.delete("scan")
        case "forget_thread":
            await bank.forget_thread("ines", "t1")
        case "erase":
            await bank.erase("ines")
    assert await files.load("scan") is None
    assert not held() and not stored(backend, LARGE)


@on_cosmos
async def test_an_erase_that_cannot_reach_a_blob_says_so_and_is_finished_later(open_roomy_bank, open_bank, storage):
    roomy = open_roomy_bank()
    await Artifacts(roomy, "ines").save("scan", LARGE, mime_type="a/b")
    with pytest.raises(ConfigurationError, match="BLOB_ENDPOINT"):
        await open_bank().erase("ines")
    assert await Artifacts(roomy, "ines").names() == []
    await roomy.sweep()
    assert storage.sizes() == []


@on_cosmos
@pytest.mark.parametrize("moment", ["before reserve", "after reserve", "before fill", "after fill"])
async def test_an_erase_during_a_save_leaves_no_blob(open_bank, open_roomy_bank, backend, storage, moment):
    store, other = backend.store(blob_endpoint=storage.endpoint), open_roomy_bank()
    when, verb = moment.split()
    original = getattr(store.blobs, verb)

    async def interrupted(*arguments):
        if when == "before":
            await other.erase("ines")
        result = await original(*arguments)
        if when == "after":
            await other.erase("ines")
        assert not any(storage.sizes()), "were the process to die here, bytes would stay"
        return result

    setattr(store.blobs, verb, interrupted)
    with pytest.raises(StoreError, match="erased"):
        await Artifacts(open_bank(store), "ines").save("scan", LARGE, mime_type="a/b")
    assert storage.sizes() == []
    assert "scan" not in backend.dump() and "ines" not in backend.dump()


@on_sqlite
@pytest.mark.parametrize("commits", range(5))
@pytest.mark.parametrize("thread", ["t1", "another"])
async def test_forgetting_a_thread_stops_only_its_own_saves(open_bank, backend, commits, thread):
    store, other = backend.store(), open_bank()
    await Artifacts(other, "ines").save("earlier", b"", mime_type="a/b")
    commit, countdown = store.commit, iter(range(commits, -99, -1))

    async def interrupted(*arguments, **options):
        if next(countdown) == 0:
            await other.forget_thread("ines", thread)
        await commit(*arguments, **options)

    store.commit = interrupted
    files = Artifacts(open_bank(store), "ines", thread_id="t1")
    if thread == "t1":
        with pytest.raises(StoreError, match="forgotten"):
            await files.save("scan", LARGE, mime_type="a/b")
        assert not any(stored(backend, LARGE[start:]) for start in (0, MIB))
    else:
        await files.save("scan", LARGE, mime_type="a/b")
        assert (await files.load("scan")).data == LARGE


@on_cosmos
@pytest.mark.parametrize("then", ["erase", "a later save"])
async def test_the_bytes_of_a_save_that_died_are_found(open_bank, backend, storage, clock, then):
    store = backend.store(blob_endpoint=storage.endpoint)
    bank, fill = open_bank(store), store.blobs.fill

    async def dying(*arguments):
        await fill(*arguments)
        raise asyncio.CancelledError

    store.blobs.fill = dying
    with pytest.raises(asyncio.CancelledError):
        await Artifacts(bank, "ines").save("scan", LARGE, mime_type="a/b")
    assert await Artifacts(bank, "ines").names() == [] and storage.sizes() == [len(LARGE)]
    store.blobs.fill = fill
    clock.advance(days=2)
    await (bank.erase("ines") if then == "erase" else Artifacts(bank, "ines").save("b", LARGE[1:], mime_type="a/b"))
    assert len(LARGE) not in storage.sizes()


def test_the_base_import_needs_no_extra_and_warns_of_nothing():
    code = "import sys; from cosmos_memory_provider import Artifacts; assert 'azure.storage' not in sys.modules"
    subprocess.run([sys.executable, "-W", "error::FutureWarning", "-c", code], check=True)
