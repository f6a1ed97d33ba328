"""`status`, `users`, `spaces` and `retry`: a whole namespace."""

import argparse
from dataclasses import replace

from ..._util.strings import counted
from ...bank import engine_of
from ...guidelines.backlog import count_runs, retry_runs
from ...storage.records import State
from ..arguments import Commands, Once, command, positive
from ..opening import Services
from ..output import print_json, print_list, print_result, print_table, say


def add_to(commands: Commands) -> None:
    command(commands, "status", status).add_argument("--user", action=Once, help="list only this user's failures")

    parser = command(commands, "users", users)
    parser.add_argument("--limit", type=positive, metavar="N", help="stop after N (default: all)")
    parser.add_argument("--after", metavar="ID", help="go on from the last id that you saw")

    command(commands, "spaces", spaces)
    command(commands, "retry", retry).add_argument("--user", action=Once, help="only this user's")


async def status(args: argparse.Namespace, services: Services) -> None:
    """Show the namespace's backlog, and the turns that could not be learned."""
    bank = services.bank()
    found, transactions = await bank.status(), engine_of(bank).transactions
    pending_runs, failed_runs = [await count_runs(transactions, state) for state in (State.PENDING, State.FAILED)]
    found = replace(found, failures=tuple(turn for turn in found.failures if args.user in (None, turn.user_id)))
    if args.json:
        print_json(found)
        return
    counts = [
        ("pending", found.pending, "turns that wait to be learned"),
        ("failed", found.failed, "turns that were set aside; `cosmos-memory retry` queues them again"),
        ("unembedded", found.unembedded, "items that only keywords can find so far"),
        ("cleanups", found.cleanups, "users with a deletion or supersession still being applied"),
        ("quarantined", found.quarantined, "memories that the screen holds; `cosmos-memory restore` releases one"),
        ("pending runs", pending_runs, "runs that a playbook has yet to learn from"),
        ("failed runs", failed_runs, "runs that were set aside; `retry` queues these too"),
    ]
    print_table(["WORK", "COUNT", "MEANING"], counts)
    if found.failures:
        say()
        rows = ((turn.user_id, turn.thread_id, turn.at.date(), turn.reason) for turn in found.failures)
        print_table(["USER", "THREAD", "SAID", "REASON"], rows)


async def users(args: argparse.Namespace, services: Services) -> None:
    """List the namespace's user ids."""
    _print_names("user", await services.bank().users(limit=args.limit, after=args.after), args)


async def spaces(args: argparse.Namespace, services: Services) -> None:
    """List the namespace's spaces."""
    _print_names("space", [space.name for space in await services.bank().spaces()], args)


async def retry(args: argparse.Namespace, services: Services) -> None:
    """Queue again the turns and runs that were set aside. The app or a worker then learns them."""
    bank = services.bank()
    turns, runs = await bank.retry(args.user), await retry_runs(engine_of(bank).transactions, args.user)
    what = counted(turns, "turn") + (f" and {counted(runs, 'run')}" if runs else "")
    print_result({"queued": turns + runs}, f"Queued {what} again.", as_json=args.json)


def _print_names(noun: str, names: list[str], args: argparse.Namespace) -> None:
    empty = f"No {noun}s in the namespace {args.namespace}."
    print_list(names, [noun.upper()], ([name] for name in names), empty, as_json=args.json)
