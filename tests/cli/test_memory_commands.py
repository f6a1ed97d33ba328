"""The commands that read and change memory, run as a person would run them, on both stores."""

import asyncio
import io
import json
import sys
from dataclasses import dataclass, fields

import pytest

from cosmos_memory_provider import Artifacts, AuditEvent, Hit, Memory, Status, Turn
from cosmos_memory_provider.cli import main
from cosmos_memory_provider.cli.opening import Services
from doubles.fake_cosmos import KEY
from doubles.fakes import ScriptedExtractor, WordEmbedder

from ..console.sites import DANGEROUS, Visitor, product_of
from ..talk import agent_on, say, session_of, texts

NEEDING_A_STORE = [
    ["list", "--user", "ines"],
    ["search", "tea", "--user", "ines"],
    ["recall", "tea", "--user", "ines"],
    ["subjects", "--user", "ines"],
    ["audit", "--user", "ines"],
    ["explain", "t1", "--user", "ines"],
    ["correct", "m1", "Tea", "--user", "ines"],
    ["restore", "m1", "--user", "ines"],
    ["forget", "m1", "--user", "ines", "--yes"],
    ["forget", "--thread", "t1", "--user", "ines", "--yes"],
    ["erase", "--user", "ines", "--yes"],
    ["status"],
    ["users"],
    ["retry"],
    ["console", "--no-browser"],
]


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def clock():
    """None: commands read the real time, so the banks beside them must too."""


@pytest.fixture
def cli(backend, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Services, "embedder", lambda _: WordEmbedder())
    if backend.name == "cosmos":
        monkeypatch.setenv("COSMOS_KEY", KEY)
        monkeypatch.setenv("COSMOS_DATABASE", backend.database)
    store = backend.cosmos.url if backend.name == "cosmos" else str(backend.path)

    async def run(*arguments, typed=None):
        monkeypatch.setattr("sys.stdin", io.StringIO() if typed is None else Terminal(typed))
        return Ran(await asyncio.to_thread(main, [*arguments, "--store", store]), *capsys.readouterr())

    return run


def names(kind):
    return {field.name for field in fields(kind)}


async def test_a_memory_from_remember_to_forget(cli, backend):
    first = (await cli("remember", "I live in Lisbon.", "--user", "ines", "--pinned", "--json")).json
    assert set(first) == names(Memory)
    second = (await cli("correct", first["id"], "I live in Porto.", "--user", "ines", "--json")).json
    assert second["replaces"] == [first["id"]]
    assert (await cli("list", "--user", "ines", "--json")).json == [second]

    table = (await cli("list", "--user", "ines", "--status", "all")).out.splitlines()
    assert table[0].split() == ["ID", "STATUS", "KIND", "TEXT"]
    assert "superseded" in table[1] and "pinned" in table[2]
    assert table[1].index("I live in") == table[2].index("I live in") == table[0].index("TEXT")

    assert (await cli("forget", second["id"], "--user", "ines", "--yes", "--json")).json == {"forgotten": second["id"]}
    assert (await cli("list", "--user", "ines", "--status", "all", "--json")).json == []
    assert "porto" not in backend.dump() and "lisbon" not in backend.dump()


async def test_explain_prints_what_each_reply_was_handed(cli, bank):
    await bank.remember("ines", "Keeps bees")
    await agent_on(bank)[0].run("Hello", session=session_of("ines", "chat"))
    assert "Keeps bees" in (await cli("explain", "chat", "--user", "ines")).out
    [reply] = (await cli("explain", "chat", "--user", "ines", "--json")).json
    assert set(reply) == {"at", "turn_id", "hits"}
    assert "no stored replies" in (await cli("explain", "other", "--user", "ines")).out
    assert {event.caller for event in await bank.audit("ines") if event.action == "explain"} == {"command"}


async def test_search_recall_and_audit_see_one_user(cli, bank):
    memory = await bank.remember("ines", "I am allergic to peanuts.")
    await bank.remember("omar", "I adore peanuts.")

    [hit] = (await cli("search", "peanuts", "--user", "ines", "--json")).json
    assert set(hit) == names(Hit) and hit["id"] == memory.id
    assert memory.id in (await cli("search", "peanuts", "--user", "ines", "--mode", "keyword")).out

    block = await bank.recall("ines", "peanuts?")
    assert (await cli("recall", "peanuts?", "--user", "ines")).out == block.text + "\n"
    assert (await cli("recall", "peanuts?", "--user", "ines", "--json")).json["text"] == block.text
    assert f"{len(block.text)} characters" in (await cli("recall", "peanuts?", "--user", "ines", "--why")).out
    assert (await cli("recall", "peanuts?", "--user", "ines", "--budget", "10")).out == "Nothing would be recalled.\n"

    events = (await cli("audit", "--user", "ines", "--limit", "2", "--json")).json
    assert [event["action"] for event in events] == ["remember", "search"] and set(events[0]) == names(AuditEvent)
    table = (await cli("audit", "--user", "ines")).out
    assert memory.id in table and "peanuts" not in table


async def test_list_filters_and_pages(cli, bank):
    made = [
        await bank.remember("ines", f"Fond of {thing}", kind="episodic" if number % 2 else "fact")
        for number, thing in enumerate(["kites", "maps", "owls", "plums", "rivers", "snow"])
    ]

    async def listed(*options):
        return [memory["id"] for memory in (await cli("list", "--user", "ines", "--json", *options)).json]

    assert await listed("--kind", "episodic", "--limit", "2") == [made[1].id, made[3].id]
    assert await listed("--kind", "episodic", "--after", made[3].id) == [made[5].id]
    assert await listed("--newest-first", "--limit", "1") == [made[5].id]
    assert (await cli("list", "--user", "omar")).out == "No active memories for omar.\n"


@pytest.mark.parametrize("what", ["memory", "thread", "user"])
async def test_removing_asks_first(cli, bank, what):
    await say(bank, "I live in Lisbon.")
    await say(bank, "I live in Oslo.", user="omar")
    [memory] = await bank.memories("ines")
    command = {"memory": ["forget", memory.id], "thread": ["forget", "--thread", "t1"], "user": ["erase"]}[what]

    unasked = await cli(*command, "--user", "ines")
    assert unasked.status == 1 and "--yes" in unasked.err
    assert (await cli(*command, "--user", "ines", typed="\n")).status == 1
    assert await texts(bank) == [memory.text]

    agreed = await cli(*command, "--user", "ines", typed="y\n")
    assert agreed.status == 0 and (what != "memory" or "Lisbon" in agreed.err)
    assert await texts(bank) == []
    assert await texts(bank, "omar") != []


async def test_erasing_an_unknown_user_says_so_and_names_near_matches(cli, bank, open_bank):
    await bank.remember("Maria@example.com", "Likes tea")
    await bank.remember("omar", "Likes jam")
    await open_bank(namespace="shop").remember("maria@example.com", "Likes coffee")

    ran = await cli("erase", "--user", "maria@example.com", "--yes")
    assert (ran.status, ran.out) == (0, "Nothing was erased.\n") and "omar" not in ran.err
    assert "Maria@example.com, in the namespace default" in ran.err
    assert "maria@example.com, in the namespace shop" in ran.err
    assert (await cli("erase", "--user", "mria", "--yes", "--json")).json == {"erased": "mria", "found": False}
    assert await bank.users() == ["Maria@example.com", "omar"]

    await Artifacts(bank, "zoe").save("a.txt", b"", mime_type="text/plain")
    assert (await cli("erase", "--user", "zoe", "--yes")).out == "Erased zoe.\n"


async def test_forgetting_a_thread_names_its_artifacts_or_says_that_there_is_none(cli, bank):
    await Artifacts(bank, "ines", thread_id="t1").save("plan.md", b"", mime_type="text/plain")
    ran = await cli("forget", "--thread", "t1", "--user", "ines", "--yes")
    assert "plan.md" in ran.err and ran.out == "Forgot t1.\n"
    assert (await cli("forget", "--thread", "t1", "--user", "ines", "--yes")).out == "Nothing was forgotten.\n"


async def test_the_console_takes_the_apps_policy_and_embedder(cli, bank, monkeypatch, tmp_path):
    await bank.remember("ines", "Likes tea", confidence=0.5)
    blocks = []

    async def serve(bank, *_, **__):
        blocks.append((await bank.recall("ines", "tea")).text)

    monkeypatch.setattr("cosmos_memory_provider.console.apps.for_operator", lambda bank, **_: bank)
    monkeypatch.setattr("cosmos_memory_provider.cli.listening.serve", serve)
    monkeypatch.setattr("sys.path", [*sys.path])
    for source, error in [
        ("from cosmos_memory_provider import Policy\npolicy = Policy(min_confidence=0.4)", ""),
        ("from doubles.fakes import WordEmbedder\nembedder = WordEmbedder()", ""),
        ("from doubles.fakes import WordEmbedder\nembedder = WordEmbedder(16)", "dimension"),
        ("policy = 3", "must define policy"),
        ("embedder = 3", "must define policy"),
        ("bank = None", "must define policy"),
        ("\n1 / 0", "line 2"),
    ]:
        (tmp_path / "app.py").write_text(source)
        ran = await cli("console", "--app", "app.py")
        assert ran.status == bool(error) and error in ran.err, source
    assert ["Likes tea" in block for block in blocks] == [True, False]


async def test_forget_takes_a_search_hit(cli, bank, backend):
    await say(bank, "What is the boiling point of xenon?")
    hits = (await cli("search", "xenon", "--user", "ines", "--json")).json
    turn = next(hit for hit in hits if hit["kind"] == "turn" and "xenon" in hit["text"])
    assert (await cli("forget", turn["id"], "--user", "ines", "--yes")).status == 0
    assert "xenon" not in backend.dump()


async def test_forget_shows_what_goes_and_what_stays_before_it_asks(cli, bank):
    old = await bank.remember("ines", "My doctor is Ann Roe.")
    doctor = await bank.correct("ines", old.id, "My doctor is Paul Smith.")
    debt = await bank.remember("ines", "I owe Paul Smith 200 euros.")

    asked = await cli("forget", doctor.id, "--user", "ines", typed="n\n")

    shown = ["go with it", old.id, "stay unless", f"{debt.id}  {debt.text}", "[y/N]"]
    assert sorted(shown, key=asked.err.index) == shown
    assert await texts(bank) == [doctor.text, debt.text]


async def test_quarantine_is_reported_and_can_be_lifted(cli, bank):
    memory = await bank.remember("ines", "I like tea.")
    assert (await cli("correct", memory.id, DANGEROUS, "--user", "ines")).status == 1
    assert await texts(bank) == ["I like tea."]

    held = await cli("remember", DANGEROUS, "--user", "ines")
    assert held.out.startswith("Quarantined") and "restore" in held.err
    assert "is quarantined" in (await cli("correct", held.out.split()[1], "I like jam.", "--user", "ines")).err
    assert ["quarantined", "1"] in [line.split()[:2] for line in (await cli("status")).out.splitlines()]
    assert (await cli("restore", held.out.split()[1], "--user", "ines", "--json")).json["status"] == "active"


async def test_status_users_and_retry(cli, open_bank):
    extractor = ScriptedExtractor()
    extractor.error = ValueError("unreadable")
    bank = open_bank(extractor=extractor)
    await bank.record("ines", "t1", [Turn("user", "Hello there.")])
    await bank.flush(10)
    await bank.close()

    status = (await cli("status", "--json")).json
    assert set(status) == names(Status) and (status["pending"], status["failed"]) == (0, 1)
    assert "ines" in (await cli("status")).out and "ines" not in (await cli("status", "--user", "omar")).out
    assert (await cli("users", "--json")).json == ["ines"]
    assert (await cli("users", "--namespace", "other", "--json")).json == []
    assert (await cli("retry")).out == "Queued 1 turn again.\n"
    assert (await cli("status", "--json")).json["pending"] == 1


async def test_mistakes_get_one_line_and_change_nothing(cli, bank):
    memory = await bank.remember("ines", "I like tea.")
    for arguments, hint in [
        (["correct", memory.id, "Coffee", "--user", "omar"], "has no memory"),
        (["restore", memory.id[:-1], "--user", "ines"], "has no memory"),
        (["forget", memory.id, "--user", "omar", "--yes"], "has no item"),
        (["correct", memory.id, " ", "--user", "ines"], "text"),
        (["remember", "Coffee", "--user", "ines", "--confidence", "7"], "confidence"),
        (["list", "--user", ""], "user_id"),
    ]:
        ran = await cli(*arguments)
        assert (ran.status, ran.out, len(ran.err.splitlines())) == (1, "", 1) and hint in ran.err
    assert await texts(bank, status=None) == ["I like tea."]


async def test_only_remember_creates_a_store(cli, backend):
    for arguments in NEEDING_A_STORE:
        ran = await cli(*arguments)
        assert ran.status == 1 and "There is no" in ran.err, arguments
    assert backend.name == "cosmos" or not backend.path.parent.exists()
    assert (await cli("remember", "I like tea.", "--user", "ines")).status == 0
    assert (await cli("status")).status == 0


async def test_import_reads_what_the_console_exports(cli, bank, tmp_path):
    memory = await bank.remember("ines", "I like tea.")
    (tmp_path / "memory.jsonl").write_bytes((await Visitor(product_of(bank), user="ines").get("/me/export")).content)
    assert (await cli("import", "memory.jsonl", "--namespace", "other")).status == 0
    [copy] = (await cli("list", "--user", "ines", "--namespace", "other", "--json")).json
    assert (copy["id"], copy["text"]) == (memory.id, memory.text)


async def test_stored_text_cannot_drive_the_terminal(cli, bank):
    user = "in\x1b[2Jes"
    memory = await bank.remember(user, "Likes \x1b]0;title\x07 tea\x9b31m\rand\u202e jam")
    for arguments in (["list"], ["search", "tea"], ["recall", "tea", "--why"], ["forget", memory.id]):
        ran = await cli(*arguments, "--user", user)
        assert "tea" in ran.out + ran.err and not set("\x1b\x07\x9b\r\u202e") & set(ran.out + ran.err)
    assert "\x1b" not in (await cli("users")).out


async def test_remember_says_when_a_memory_is_too_unsure_to_be_recalled(cli):
    assert "not recalled" in (await cli("remember", "I like tea.", "--user", "ines", "--confidence", "0.5")).err
    assert not (await cli("remember", "I have a cat.", "--user", "ines", "--confidence", "0.7")).err
