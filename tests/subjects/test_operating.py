"""Subjects and ended memories on the command line and in the console."""

# ruff: noqa: F811

import json
import re
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

import pytest

from doubles.fakes import WordEmbedder

from ..cli.test_memory_commands import cli  # noqa: F401
from ..console.sites import operator_of
from ..marks import on_sqlite
from .diary import ENDED, REPLACED, counts


@pytest.fixture
def clock():
    """None: commands read the real time, so the banks beside them must too."""


@pytest.fixture
def embedder():
    """As the commands have."""
    return WordEmbedder()


@pytest.mark.parametrize("option", ["--user", "--space"])
async def test_subjects_are_filled_listed_shown_and_merged(cli, option):
    async def run(*arguments, **options):
        return await cli(*arguments, option, "ines", **options)

    await run("remember", "Rent is 900.", "--subject", "Rent", "--key", "rent", "--at", "2025-01-05")
    await run("remember", "Rent is 950.", "--subject", "rent", "--key", "rent", "--at", "2025-03-01")
    due = await run(
        "remember", "Owes a deposit.", "--subject", "家賃", "--at", "2025-02-01", "--valid-until", "2025-02-11"
    )
    assert "(fact, ended 2025-02-11)" in due.out and "kept as history" in due.err

    assert (await run("subjects")).out.split()[3:] == ["1", "2025-03-01", "Rent", "1", "2025-02-01", "家賃"]
    assert "[subject 家賃, ended 2025-02-11]" in (await run("list", "--status", "ended")).out
    [hit] = (await run("search", "rent deposit", "--subject", "家賃")).out.splitlines()[1:]
    assert hit.endswith("Owes a deposit. [ended]")
    assert [memory["text"] for memory in (await run("list", "--subject", "RENT", "--json")).json] == ["Rent is 950."]

    assert (await run("subjects", "家賃", "--rename", "rent", typed="n\n")).status == 1
    assert (await run("subjects", "家賃", "--rename", "rent", typed="y\n")).out == 'Merged "家賃" into "Rent".\n'
    assert (await run("subjects", "Rent", "--rename", "Flat", "--json")).json["merged"] is False

    assert [row.split(maxsplit=2)[1:] for row in (await run("subjects", "flat")).out.splitlines()[1:]] == [
        ["2025-01-05", f"Rent is 900. {REPLACED} 2025-03-01]"],
        ["2025-02-01", f"Owes a deposit. {ENDED}"],
        ["2025-03-01", "Rent is 950."],
    ]
    assert [memory["status"] for memory in (await run("subjects", "Flat", "--json")).json] == [
        "superseded",
        "ended",
        "active",
    ]


@on_sqlite
async def test_a_mistaken_command_names_the_fix_and_a_name_stays_text(cli, bank):
    await bank.remember("ines", "Collects stamps.", subjects=["[red]Stamps\x1b[2J"])
    [name] = await counts(bank)

    for arguments, fix in [
        (["subjects", "Coins"], "`cosmos-memory subjects` lists them"),
        (["subjects", "Coins", "--rename", "Money"], "`cosmos-memory subjects` lists them"),
        (["subjects", "--rename", "Money"], "subjects OLD --rename NEW"),
        (["subjects", name, "--rename", " "], "1 to 60 characters"),
        (["remember", "Likes tea.", "--subject", "x" * 61], "1 to 60 characters"),
    ]:
        ran = await cli(*arguments, "--user", "ines")
        assert ran.status == 1 and fix in ran.err

    assert (await cli("subjects", "--user", "ines")).out.endswith("[red]Stamps[2J\n")


async def test_export_import_and_merge_carry_subjects(cli, bank, tmp_path):
    await bank.remember("guest", "Visited Lima.", subjects=["Trips"], valid_until=datetime(2020, 1, 1, tzinfo=UTC))
    await bank.remember("ines", "Visited Quito.", subjects=["trips"])
    await cli("export", "-o", "all.jsonl")
    assert [json.loads(row)["type"] for row in (tmp_path / "all.jsonl").read_text().splitlines()].count("subject") == 2
    for user in ("guest", "ines"):
        await bank.erase(user)

    assert (await cli("import", "all.jsonl")).status == 0
    assert (await cli("merge", "--user", "guest", "--into", "ines", "--yes")).status == 0

    assert await counts(bank) == {"trips": 2}
    assert ENDED in (await cli("recall", "Which trips?", "--user", "ines")).out


async def test_the_console_tells_an_end_from_an_expiry_and_says_which_subjects_go(bank):
    now = datetime.now(UTC)
    later, past = now + timedelta(days=400), now - timedelta(days=2)
    due = await bank.remember("ines", "Owes a report.", subjects=["<b>Promises", "Work"], valid_until=past)
    lease = await bank.remember("ines", "Rents a desk.", subjects=["Work"], valid_until=later, expires_at=later)

    async with aclosing(await operator_of(bank)) as visitor:

        async def page(path, **query):
            response = await visitor.get(f"/users/ines/{path}", params=query)
            assert response.status_code == 200 and "<b>Promises" not in response.text
            return " ".join(re.sub("<[^>]+>", "", response.text).split())

        current, ended = await page("memories"), await page("memories", show="ended")
        assert all(words in current for words in ("desk", "Valid until", "Expires", "Subject: Work"))
        assert "report" not in current and "desk" not in ended
        assert f"Ended {past.day} " in ended and "No expiry" in ended
        assert "kept as history" in await page("memory", id=due.id)
        assert "nothing else is filed there &lt;b&gt;Promises Cancel" in await page("forgetting", id=due.id)
        assert "Nothing else goes with it" in await page("forgetting", id=lease.id)
        assert (await visitor.get("/users/ines/export")).text.count('"subject"') == 2
        await visitor.submit(f"/users/ines/forget?id={due.id}")

    assert await counts(bank) == {"Work": 1}
