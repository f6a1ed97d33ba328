"""The step of CI that passes our SQL through an independent parser sees what we send, and can fail."""

import json
from datetime import UTC, datetime
from pathlib import Path

from cosmos_memory_provider import Filter
from doubles.fake_cosmos import sql_log

from ..marks import on_cosmos
from ..talk import handed, say
from .tools import program, run


def parse(log):
    modules = Path(program("cosmosdb-server")).parent.parent
    return run(program("node"), "tests/infra/parse_sql.js", log, NODE_PATH=str(modules))


@on_cosmos
async def test_it_accepts_what_an_exchange_sends_and_refuses_bad_sql(bank, tmp_path, monkeypatch):
    log = tmp_path / "sql.jsonl"
    monkeypatch.setenv(sql_log.VARIABLE, str(log))
    await say(bank, "I live in Ghent.")
    await say(bank, "I live in Turku.")
    await handed(bank, "Is Turku cold?")
    since, until = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    await bank.search("ines", "Turku", where=Filter(["home"], ["health"], ["fact"], since, until))

    sent = log.read_text()
    assert all(part in sent for part in ("NOT ARRAY_CONTAINS(c.body.tags", "NOT IS_DEFINED(c.body.kind)", "c.at >="))
    assert all(part in sent for part in ("VectorDistance", "FullTextContainsAny", "ORDER BY c.pk", "c.body.version"))
    assert (done := parse(log)).returncode == 0, done.stderr

    log.write_text(sent + json.dumps("SELECT c.id FROM c WHERE ORDER BY c.seq"))
    assert (done := parse(log)).returncode == 1 and "1 refused" in done.stdout
