"""Tags, keys, spaces and merges on the command line, on both stores."""

import json

import pytest

from cosmos_memory_provider import Space, StoreError
from cosmos_memory_provider.stores.protocol import Delete

from ..talk import texts
from .test_memory_commands import cli, clock  # noqa: F401

# ruff: noqa: F811

ACME = Space("acme")


async def test_a_space_from_remember_to_erase_and_never_the_user_of_its_name(cli, bank):
    await bank.remember("acme", "I keep bees.")
    await cli("remember", "Plan: Pro", "--space", "acme", "--key", "plan")
    options = ("--key", "plan", "--tag", "billing", "--metadata", '{"seats": 40}', "--expires", "2099-03-02")
    plan = (await cli("remember", "Plan: Enterprise", "--space", "acme", *options, "--json")).json

    assert (plan["metadata"], plan["expires_at"]) == ({"seats": 40}, "2099-03-02T00:00:00+00:00")
    assert (await cli("spaces", "--json")).json == ["acme"]
    assert (await cli("spaces")).out == "SPACE\nacme\n"
    assert (await cli("list", "--space", "acme", "--json")).json == [plan]
    assert "Plan: Enterprise [key plan, tag billing, expires 2099-03-02]" in (await cli("list", "--space", "acme")).out
    assert "Plan: Pro" not in (await cli("search", "plan", "--space", "acme")).out
    past = (await cli("search", "plan", "--space", "acme", "--past")).out
    assert "Plan: Pro [replaced]\n" in past and "Plan: Enterprise\n" in past
    assert "No such space" in (await cli("recall", "which plan?", "--user", "ines", "--space", "Acme")).err
    assert "Enterprise" in (await cli("recall", "which plan?", "--user", "ines", "--space", "acme")).out
    assert "Enterprise" not in (await cli("recall", "which plan?", "--user", "acme")).out

    team = (await cli("correct", plan["id"], "Plan: Team", "--space", "acme", "--json")).json
    assert (team["key"], team["tags"]) == ("plan", ["billing"])
    assert "no threads" in (await cli("forget", "--thread", "t1", "--space", "acme", "--yes")).err
    assert (await cli("forget", team["id"], "--space", "acme", "--yes")).status == 0
    assert "forget" in (await cli("audit", "--space", "acme")).out
    assert "No such space" in (await cli("erase", "--space", "Acme", "--yes")).err
    assert (await cli("erase", "--space", "acme", "--yes")).out == "Erased the space acme.\n"
    assert await bank.spaces() == [] and await texts(bank, "acme") == ["I keep bees."]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        (["--tag", "health"], {"asthma"}),
        (["--exclude-tag", "health"], {"invoices", "brief"}),
        (["--kind", "procedural", "--kind", "episodic"], {"brief"}),
        (["--until", "2025-02-01"], {"invoices"}),
        (["--since", "20250201", "--kind", "fact"], {"asthma"}),
    ],
)
async def test_a_filter_binds_list_search_and_recall(cli, options, wanted):
    await cli("remember", "I have asthma.", "--user", "ines", "--tag", "health")
    await cli("remember", "I want invoices by post.", "--user", "ines", "--at", "2025-01-05 09:00")
    await cli("remember", "Be brief.", "--user", "ines", "--kind", "procedural")
    words = "asthma invoices brief"

    for command in (["list"], ["search", words], ["recall", words]):
        shown = (await cli(*command, "--user", "ines", *options)).out
        assert {word for word in words.split() if word in shown} == wanted, command


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        (["--user", "ines", "--space", "acme"], "not allowed with"),
        ([], "--user --space"),
        (["--space", ""], "1 to 256"),
        (["--user", "ines", "--metadata", "{seats: 40}"], "JSON object"),
        (["--user", "ines", "--metadata", '{"seats": NaN}'], "JSON object"),
        (["--user", "ines", "--metadata", "[40]"], "JSON object"),
        (["--user", "ines", "--metadata", json.dumps({"note": "x" * 5000})], "at most 4096 bytes"),
        (["--user", "ines", "--tag", "billing "], "--tag: it must have at most 64"),
        (["--user", "ines", "--key", "plan "], "--key: it must have at most 64"),
        (["--user", "ines", "--expires", "9999-12-31T23:59-05:00"], "--expires: date value out of range"),
        (["--user", "ines", "--at", "2099-03-02"], "is in the future"),
        (["--user", "ines", "--expires", "03/04/2099"], "'03/04/2099' is not an ISO 8601 time"),
        (["--user", "ines", "--at", "1701011200000"], "is not an ISO 8601 time"),
    ],
)
async def test_a_bad_option_names_its_fix(cli, capsys, options, fix):
    with pytest.raises(SystemExit):
        await cli("remember", "Plan: Pro", *options)

    assert fix in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments",
    [
        "erase --user ines --user noor --yes",
        "erase --space acme --space globex --yes",
        "forget --user ines --thread t1 --thread t2 --yes",
        "merge --user guest-7 --user guest-8 --into ines --yes",
        "merge --user guest-7 --into ines --into noor --yes",
        "retry --user ines --user noor",
    ],
)
async def test_a_second_name_is_refused_where_it_would_hide_the_first(cli, capsys, arguments):
    with pytest.raises(SystemExit):
        await cli(*arguments.split())

    assert "once for each" in capsys.readouterr().err


async def test_tags_joined_by_a_comma_are_pointed_out(cli):
    ran = await cli("remember", "I have asthma.", "--user", "ines", "--tag", "health,private", "--json")

    assert ran.json["tags"] == ["health,private"] and "taken as one tag" in ran.err


async def test_an_episode_that_expired_before_it_was_added_is_pointed_out(cli):
    ran = await cli("remember", "I am in Rome.", "--kind", "episodic", "--user", "ines", "--at", "2020-01-01")

    assert "already expired" in ran.err


async def test_spaces_are_exported_and_imported(cli, bank, tmp_path):
    plan = await bank.remember(ACME, "Plan: Pro", key="plan", tags=["billing"], metadata={"seats": 40})
    await bank.remember("acme", "I keep bees.")

    assert "of 1 user and 1 space." in (await cli("export", "-o", "all.jsonl")).err
    assert {json.loads(line)["space"] for line in (await cli("export", "--space", "acme")).out.splitlines()} == {"acme"}
    assert "of 1 user and 1 space." in (await cli("import", "all.jsonl", "--namespace", "whole")).out
    await cli("import", "all.jsonl", "--namespace", "user", "--user", "acme")
    assert "records of 1 space." in (await cli("import", "all.jsonl", "--namespace", "space", "--space", "acme")).out

    for namespace, users, plans in (("whole", ["acme"], [plan]), ("user", ["acme"], []), ("space", [], [plan])):
        tenant = bank.in_namespace(namespace)
        assert (await tenant.users(), await tenant.memories(ACME)) == (users, plans)


async def test_merge_asks_first_and_says_what_happened(cli, bank):
    await bank.remember("guest-7", "I keep bees.")
    await bank.remember("ines", "I live in Porto.")

    assert "are the same" in (await cli("merge", "--user", "ines", "--into", "ines")).err
    mistyped = await cli("merge", "--user", "guest-7", "--into", "Ines", typed="n\n")
    assert mistyped.status == 1 and "Did you mean ines" in mistyped.err and "the new user Ines" in mistyped.err
    assert await texts(bank, "guest-7") == ["I keep bees."]

    assert (await cli("merge", "--user", "guest-7", "--into", "ines", typed="y\n")).out == "Merged guest-7 into ines.\n"
    assert sorted(await texts(bank)) == ["I keep bees.", "I live in Porto."]
    assert (await cli("merge", "--user", "guest-7", "--into", "ines", "--yes")).out == "Nothing was merged.\n"


async def test_merge_run_again_finishes_erasing_the_guest(cli, backend, monkeypatch):
    await cli("remember", "I keep bees.", "--user", "guest-7")
    store_class = type(backend.store())
    commit = store_class.commit

    async def refuse_deletions(store, partition, writes, **options):
        if any(isinstance(write, Delete) for write in writes):
            raise StoreError("The connection was lost.")
        await commit(store, partition, writes, **options)

    with monkeypatch.context() as patch:
        patch.setattr(store_class, "commit", refuse_deletions)
        assert (await cli("merge", "--user", "guest-7", "--into", "ines", "--yes")).status == 1
    assert (await cli("status", "--json")).json["cleanups"] == 1

    assert (await cli("merge", "--user", "guest-7", "--into", "ines", "--yes")).status == 0
    assert (await cli("status", "--json")).json["cleanups"] == 0
    assert "I keep bees." in (await cli("list", "--user", "ines")).out
