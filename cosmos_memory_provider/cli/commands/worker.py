"""`cosmos-memory worker`."""

import argparse
import asyncio
import signal
from contextlib import aclosing
from datetime import UTC, datetime

from ...engine.standalone import Round, StandaloneWorker
from ...errors import StoreError
from ..arguments import Commands, command, positive
from ..opening import Services
from ..output import complain, say


def add_to(commands: Commands) -> None:
    parser = command(commands, "worker", worker, json=False)
    options = parser.add_argument_group("the work", conflict_handler="resolve")
    options.add_argument("--namespace", help="serve only this namespace (default: all of them)")
    options.add_argument("--once", action="store_true", help="make one round, and exit with 1 if work is left")
    options.add_argument(
        "--interval", type=positive, default=30, metavar="SECONDS", help="the pause between rounds (default: 30)"
    )


async def worker(args: argparse.Namespace, services: Services) -> int:
    """Learn for apps that run with worker=False.

    SIGTERM or Ctrl+C stops it at once. What it had not finished stays in the store, for the next worker.
    """
    store, client = services.store(create=False), services.chat_client
    extractor, policy = services.extractor(), services.policy
    if client is None:
        name = type(extractor).__name__ if extractor else "RuleExtractor"
        complain(f"No chat model is set up, so {name} is used, and no guidelines are learned.")
    standalone = StandaloneWorker(
        store, services.embedder(), client, extractor=extractor, screen=policy.screen, mask=policy.mask
    )
    await services.enter_async_context(aclosing(standalone))
    rounds = asyncio.create_task((_once if args.once else _for_ever)(standalone, args))
    for number in (signal.SIGINT, signal.SIGTERM):  # Windows has no `loop.add_signal_handler`
        before = signal.signal(number, lambda *_: rounds.get_loop().call_soon_threadsafe(rounds.cancel))
        services.callback(signal.signal, number, before)
    await asyncio.wait([rounds])
    if rounds.cancelled():
        complain("Stopped.")
        return 1 if args.once else 0
    return rounds.result()


async def _once(standalone: StandaloneWorker, args: argparse.Namespace) -> int:
    outcome = await standalone.sweep(args.namespace)
    _report(outcome)
    return 1 if outcome.left else 0


async def _for_ever(standalone: StandaloneWorker, args: argparse.Namespace) -> int:
    complain(f"Looking for work every {args.interval} s.")
    while True:
        try:
            if (outcome := await standalone.sweep(args.namespace)).users:
                _report(outcome)
        except StoreError as error:
            complain(f"The round failed, and is tried again: {error}")
        await asyncio.sleep(args.interval)


def _report(outcome: Round) -> None:
    say(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} users finished: {outcome.users - outcome.left}, left: {outcome.left}")
