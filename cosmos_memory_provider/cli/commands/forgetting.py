"""`forget` and `erase`: deleting for good, after showing what would go."""

import argparse

from ..._util.strings import shortened
from ...bank import MemoryBank, engine_of
from ...engine import listing
from ...memory.provenance import Decision
from ...models import Space
from ...sessions.records import Version
from ..arguments import Commands, Once, command
from ..opening import Services
from ..output import complain, confirm, print_result, with_progress
from ..owners import is_known, named

_MOST_SHOWN = 20


def add_to(commands: Commands) -> None:
    parser = command(commands, "forget", forget, owner=True)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("id", nargs="?", metavar="ID", help="an id from `list` or `search`")
    what.add_argument("--thread", action=Once, metavar="ID", help="forget this thread instead")
    parser.add_argument("--yes", action="store_true", help="do not ask")

    command(commands, "erase", erase, owner=True).add_argument("--yes", action="store_true", help="do not ask")


async def forget(args: argparse.Namespace, services: Services) -> None:
    """Remove a memory, search hit or thread for good, with the words that carried it."""
    if args.thread is not None and isinstance(args.owner, Space):
        raise ValueError("a space has no threads. Name one of its memories, from `cosmos-memory list`.")
    bank = services.bank(forgets=True)
    known = await (_forget_item(bank, args) if args.thread is None else _forget_thread(bank, args))
    forgotten = args.id or args.thread
    said = f"Forgot {forgotten}." if known else "Nothing was forgotten."
    print_result({"forgotten": forgotten} | ({} if known else {"found": False}), said, as_json=args.json)


async def erase(args: argparse.Namespace, services: Services) -> None:
    """Remove all that is held about a user, or in a space, for good."""
    bank = services.bank()
    known = await is_known(bank, args.owner, args.namespace)
    confirm(f"Erase all that is held about {named(args.owner)}? This cannot be undone.", yes=args.yes)
    await with_progress("Erasing", bank.erase(args.owner))  # even so: it finishes an erasure that was cut short
    said = f"Erased {named(args.owner)}." if known else "Nothing was erased."
    print_result({"erased": str(args.owner)} | ({} if known else {"found": False}), said, as_json=args.json)


async def _forget_item(bank: MemoryBank, args: argparse.Namespace) -> bool:
    decision = await with_progress("Looking", engine_of(bank).forgetter.preview(args.owner, args.id))
    await _show(bank, args, decision)
    texts = [memory.text for memory in decision.memories if memory.id == args.id] if decision else []
    what = f'"{texts[0]}" and its earlier versions' if texts else args.id
    confirm(f"Forget {what}? This cannot be undone.", yes=args.yes)
    if not await with_progress("Forgetting", bank.forget(args.owner, args.id)):
        raise ValueError(
            f"{named(args.owner)} has no item {args.id}. Take an id from `cosmos-memory list` or `search`."
        )
    return True


async def _forget_thread(bank: MemoryBank, args: argparse.Namespace) -> bool:
    engine = engine_of(bank)
    decision = await with_progress("Looking", engine.forgetter.preview_thread(args.owner, args.thread))
    if not (changes := await listing.affected(engine.transactions, args.owner, decision.cleanup)):
        complain(f"{args.owner} has no recorded turns in a thread {args.thread}. Ids are exact: check the spelling.")
    if names := sorted({record.name for record, _ in changes if isinstance(record, Version)}):
        complain(f"Its artifacts go with it: {', '.join(names)}")
    await _show(bank, args, decision)
    confirm(f"Forget thread {args.thread} and the memories that rest on it alone? This cannot be undone.", yes=args.yes)
    await with_progress("Forgetting", bank.forget_thread(args.owner, args.thread))
    return bool(changes)


async def _show(bank: MemoryBank, args: argparse.Namespace, decision: Decision | None) -> None:
    """List the other memories that go, and the mentions that stay."""
    going = [memory for memory in decision.memories if memory.id != args.id] if decision else []
    staying = await with_progress("Looking", engine_of(bank).forgetter.mentions(args.owner, decision))
    for heading, items in (
        ("These go with it:", going),
        ("These share its words, and stay unless you forget them too:", staying),
    ):
        if items:
            complain(heading)
        for item in items[:_MOST_SHOWN]:
            complain(f"  {item.id}  {shortened(' '.join(item.text.split()), 200)}")
        if items[_MOST_SHOWN:]:
            complain(f"  and {len(items) - _MOST_SHOWN} more")
