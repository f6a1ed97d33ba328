"""A small crowd over HTTP, and proof that its counts can be other than zero."""

import json

from benchmarks import api


def test_users_at_once_lose_and_mix_up_nothing(capsys):
    assert not api.main(["crowd", "--users", "8"])
    assert json.loads(capsys.readouterr().out)["cosmos"]["requests"] == 48


def test_each_kind_of_damage_is_counted():
    said, foreign = api.statements("Ana"), api.statements("Ben")
    records = [{"type": kind, "text": text} for kind in ("turn", "memory") for text in said]

    assert +api.faults("Ana", said, records) == {}
    assert +api.faults("Ana", [*said[1:], foreign[0]], records) == {"not_recalled": 1, "mixed_up": 1}
    assert +api.faults("Ana", said, [*records[1:], records[-1]]) == {"lost": 1, "doubled_or_foreign": 1}
