"""What 20 turns cost on Cosmos DB, beside Microsoft's preview: `python -m benchmarks.cost`.

The conversation states eleven facts, three of which replace earlier ones. It is played back to back, and then paced,
with each turn learned before the next. Every request that the double sees is counted, from connecting to an empty
account until all is learned. Tokens are estimated at four characters each, and request units by the double's model.
"""

from collections import defaultdict
from collections.abc import Sequence

from doubles.fake_cosmos.wire import Request
from doubles.script import FACTS

from .common import Json, progress, report
from .contest import PREVIEW, STAND_INS, contestants, options, perform, usage

CURRENT = {fact.text for fact in FACTS} - {fact.replaces for fact in FACTS}


def request_units(requests: Sequence[Request]) -> dict[str, int]:
    """By kind of request. A batch's are split by operation and type of item, as the double charged them."""
    spent: defaultdict[str, float] = defaultdict(float)
    for request in requests:
        if request.steps:
            for name, charge in request.steps:
                spent[name] += charge
        elif request.kind == "query":
            spent["vector query" if b"VectorDistance" in request.raw else "other query"] += request.charge
        else:
            spent[request.kind] += request.charge
    return {name: round(units) for name, units in sorted(spent.items(), key=lambda pair: -pair[1]) if units}


def measure(command: Sequence[str], *, paced: bool) -> Json:
    played, requests = perform(command, paced=paced)
    return usage(played["chats"], played["embeddings"], requests) | {
        "request_units_by_kind": request_units(requests),
        "requests_to_set_up": sum(request.started < played["runs"][0][0] for request in requests),
        "recalled_tokens": played["recalled_tokens"],
        "facts_kept": len(CURRENT.intersection(played["memories"])),
        "stale_facts": len(set(played["memories"]) - CURRENT),
    }


def main() -> None:
    args = options(__doc__).parse_args()
    results: Json = {"back_to_back": {}, "paced": {}}
    for name, command in contestants(args).items():
        for pace, figures in results.items():
            progress(f"{name}: {pace}")
            figures[name] = measure(command, paced=pace == "paced")
    report(results | {"current_facts": len(CURRENT), "stand_ins": STAND_INS, "preview": PREVIEW}, args.output)


if __name__ == "__main__":
    main()
