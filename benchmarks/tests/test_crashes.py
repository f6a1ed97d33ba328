"""A few rounds of the crash benchmark, and proof that its counts can be other than zero."""

import json
import sys
import time

import pytest

from benchmarks import crashes


@pytest.mark.skipif(sys.platform == "win32", reason="forks, and sends SIGKILL")
@pytest.mark.parametrize("store", ["sqlite", "cosmos"])
def test_kills_lose_and_double_nothing(store, capsys):
    status = crashes.main(["--kills", "5", "--store", store])

    result = json.loads(capsys.readouterr().out)[store]
    assert not any(result["faults"].values()), result
    assert result["acknowledged_turns"] >= 10 and result["memories"] >= 5
    assert status == 0


async def test_each_kind_of_damage_is_counted(tmp_path):
    began, acknowledged = time.time(), {(0, 0), (1, 1)}

    def store():
        return tmp_path / "memory.db"

    async with crashes.open_bank(store, began) as bank:
        for slot, number in acknowledged:
            await bank.record(crashes.user_of(number), f"thread-{slot}", crashes.exchange(slot, number))
    records = await crashes.recover(store, began)
    turn = next(record for record in records if record["type"] == "turn")
    fact = next(record for record in records if record.get("text") == crashes.own_fact(0, 0))
    old_home = next(record for record in records if record.get("status") == "superseded")

    def found(records):
        return {name for name, count in crashes.faults(acknowledged, records).items() if count}

    assert not found(records)
    assert found([record for record in records if record is not turn]) == {"lost_turns", "turns_not_learned_once"}
    assert found([record for record in records if record is not fact]) == {"lost_memories"}
    assert found([*records, turn]) == {"duplicated_turns", "turns_not_learned_once"}
    assert found([*records, fact]) == {"duplicated_memories"}
    assert found([*records, old_home | {"status": "active"}]) == {"users_without_exactly_one_home"}
