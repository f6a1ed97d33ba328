"""Whether a long past makes a turn cost more: `python -m benchmarks.history`.

`memories` plays 20 turns, half of them bare thanks, for a user with 10 memories and for one with 5,000.
`subjects` does so for 500 memories under 50 subjects and for 5,000 under 500.
`items` plays the 20-turn conversation for a user with 100 stored items and for one with 10,000, a tenth of them
memories and the rest turns. All also count the requests of one sweep, which is all that an idle process sends.
Request units come from the double's model, in which a vector query pays for every vector that it compares.
"""

import asyncio
from collections.abc import Mapping, Sequence

from cosmos_memory_provider import CosmosStore
from doubles.fake_cosmos import KEY, FakeCosmos
from doubles.fake_cosmos.wire import Request
from doubles.script import CONVERSATION, HALF_THANKS, Exchange, Models, play
from doubles.stand_ins import past, provider_on

from .common import Json, parser, progress, report
from .contest import usage

CASES = {
    "memories": (HALF_THANKS, {10: {"memories": 10}, 5000: {"memories": 5000}}),
    "subjects": (HALF_THANKS, {size: {"memories": size, "subjects": size // 10} for size in (500, 5000)}),
    "items": (CONVERSATION, {100: {"memories": 10, "turns": 90}, 10_000: {"memories": 1000, "turns": 9000}}),
}


def purpose(request: Request) -> str:
    """What a request's units were spent on, as far as the wire shows."""
    if request.kind == "query" and "VectorDistance" in request.body["query"]:
        return "vector_queries"
    if request.kind == "batch":
        return "writes_with_vectors" if b'"embedding"' in request.raw else "other_writes"
    return "other_reads"


async def measure(script: Sequence[Exchange], size: Mapping[str, int], dimensions: int) -> Json:
    models = Models(dimensions=dimensions, embed_seconds=0, chat_seconds=0)
    with FakeCosmos() as double:
        async with provider_on(CosmosStore(double.url, credential=KEY), models, timeout=60) as provider:
            await provider.bank.load(past(**size))
            await provider.flush(600)
            models.embeddings.clear()
            double.requests.clear()
            played = await play(provider, script)
            requests, double.requests = double.requests, []
            await provider.bank.sweep()
            sweep = list(double.requests)
    units: dict[str, float] = {}
    for request in requests:
        units[purpose(request)] = units.get(purpose(request), 0) + request.charge / len(script)
    return usage(models.chats, models.embeddings, requests) | {
        "recalled_tokens": played["recalled_tokens"],
        "estimated_request_units_per_turn": {name: round(amount, 1) for name, amount in sorted(units.items())},
        "sweep": {"requests": len(sweep), "estimated_request_units": sum(request.charge for request in sweep)},
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("case", nargs="?", choices=CASES, default="memories")
    options.add_argument("--dimensions", type=int, default=512, help="512 is what infra/ deploys")
    args = options.parse_args()
    script, sizes = CASES[args.case]
    results = {}
    for name, size in sizes.items():
        progress(f"{name:,} {args.case}: loading, then 20 turns")
        results[name] = asyncio.run(measure(script, size, args.dimensions))
    report({args.case: results, "dimensions": args.dimensions}, args.output)


if __name__ == "__main__":
    main()
