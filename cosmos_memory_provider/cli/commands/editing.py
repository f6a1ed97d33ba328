"""`remember`, `correct`, `restore`, `forget` and `erase`: changing one user's memory."""

import argparse
import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar, get_args

from ..._util.strings import shortened
from ...bank import MemoryBank, engine_of
from ...console import lookup
from ...engine import listing
from ...memory.provenance import Decision
from ...models import Kind, Memory
from ...policy import Policy
from ...sessions.records import Version
from ...storage.records import MemoryRecord
from ..arguments import Commands, command
from ..opening import open_bank
from ..output import Progress, complain, confirm, print_json, print_result, say

T = TypeVar("T")

_MOST_SHOWN = 20
_HELD = "It would widen what an agent may do, so it is not recalled. `cosmos-memory restore` releases it."


def add_to(commands: Commands) -> None:
    parser = command(commands, "remember", remember, user=True)
    parser.add_argument("text", metavar="TEXT", help="what to remember")
    parser.add_argument("--kind", choices=get_args(Kind), default="fact", help="default: fact")
    parser.add_argument("--confidence", type=float, default=1.0, metavar="C", help="from 0 to 1 (default: 1)")
    parser.add_argument("--pinned", action="store_true", help="put it first in the profile")

    parser = command(commands, "correct", correct, user=True)
    parser.add_argument("id", metavar="ID", help="a memory's id, from `list`")
    parser.add_argument("text", metavar="TEXT", help="what is true instead")

    parser = command(commands, "restore", restore, user=True)
    parser.add_argument("id", metavar="ID", help="a memory's id, from `list --status all`")

    parser = command(commands, "forget", forget, user=True)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("id", nargs="?", metavar="ID", help="an id from `list` or `search`")
    what.add_argument("--thread", metavar="ID", help="forget this thread instead")
    parser.add_argument("--yes", action="store_true", help="do not ask")

    command(commands, "erase", erase, user=True).add_argument("--yes", action="store_true", help="do not ask")


async def remember(args: argparse.Namespace) -> None:
    """Add a memory, creating the store if there is none."""
    async with open_bank(args, create=True) as bank:
        saving = bank.remember(args.user, args.text, kind=args.kind, confidence=args.confidence, pinned=args.pinned)
        _report("Remembered", await _with_progress("Remembering", saving), args)


async def correct(args: argparse.Namespace) -> int:
    """Replace a memory. The old one stays on record as superseded."""
    async with open_bank(args) as bank:
        if (status := (await _existing(bank, args)).status) != "active":
            raise ValueError(f"{args.id} is {status}. Only an active memory can be corrected: restore or forget it.")
        memory = await _with_progress("Correcting", bank.correct(args.user, args.id, args.text))
    _report("Corrected", memory, args)
    if memory.status == "quarantined":
        complain(f"error: {args.id} was not corrected.")
        return 1
    return 0


async def restore(args: argparse.Namespace) -> None:
    """Release a memory from quarantine, or bring back one that was replaced or taken back."""
    async with open_bank(args) as bank:
        await _existing(bank, args)
        _report("Restored", await _with_progress("Restoring", bank.restore(args.user, args.id)), args)


async def forget(args: argparse.Namespace) -> None:
    """Remove a memory, search hit or thread for good, with the words that carried it."""
    async with open_bank(args) as bank:
        known = await (_forget_item(bank, args) if args.thread is None else _forget_thread(bank, args))
    forgotten = args.id or args.thread
    said = f"Forgot {forgotten}." if known else "Nothing was forgotten."
    print_result({"forgotten": forgotten} | ({} if known else {"found": False}), said, as_json=args.json)


async def erase(args: argparse.Namespace) -> None:
    """Remove all that is held about a user, for good."""
    async with open_bank(args) as bank:
        if not (known := await lookup.exists(bank, args.user)):
            complain(f"No such user in the namespace {args.namespace}: {args.user}. Ids are exact.")
            for user_id, namespace in await listing.similar_users(engine_of(bank).transactions, args.user):
                complain(f"  Did you mean {user_id}, in the namespace {namespace}?")
        confirm(f"Erase all that is held about {args.user}? This cannot be undone.", yes=args.yes)
        await _with_progress("Erasing", bank.erase(args.user))  # even so: it finishes an erasure that was cut short
    said = f"Erased {args.user}." if known else "Nothing was erased."
    print_result({"erased": args.user} | ({} if known else {"found": False}), said, as_json=args.json)


async def _forget_item(bank: MemoryBank, args: argparse.Namespace) -> bool:
    decision = await _with_progress("Looking", engine_of(bank).forgetter.preview(args.user, args.id))
    await _show(bank, args, decision)
    named = [memory.text for memory in decision.memories if memory.id == args.id] if decision else []
    what = f'"{named[0]}" and its earlier versions' if named else args.id
    confirm(f"Forget {what}? This cannot be undone.", yes=args.yes)
    if not await _with_progress("Forgetting", bank.forget(args.user, args.id)):
        raise ValueError(f"{args.user} has no item {args.id}. Take an id from `cosmos-memory list` or `search`.")
    return True


async def _forget_thread(bank: MemoryBank, args: argparse.Namespace) -> bool:
    engine = engine_of(bank)
    decision = await _with_progress("Looking", engine.forgetter.preview_thread(args.user, args.thread))
    if not (changes := await listing.affected(engine.transactions, args.user, decision.cleanup)):
        complain(f"{args.user} has no recorded turns in a thread {args.thread}. Ids are exact: check the spelling.")
    if names := sorted({each.name for each, _ in changes if isinstance(each, Version)}):
        complain(f"Its artifacts go with it: {', '.join(names)}")
    await _show(bank, args, decision)
    confirm(f"Forget thread {args.thread} and the memories that rest on it alone? This cannot be undone.", yes=args.yes)
    await _with_progress("Forgetting", bank.forget_thread(args.user, args.thread))
    return bool(changes)


async def _show(bank: MemoryBank, args: argparse.Namespace, decision: Decision | None) -> None:
    """List the other memories that go, and the mentions that stay."""
    going = [memory for memory in decision.memories if memory.id != args.id] if decision else []
    staying = await _with_progress("Looking", engine_of(bank).forgetter.mentions(args.user, decision))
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


async def _existing(bank: MemoryBank, args: argparse.Namespace) -> MemoryRecord:
    if memory := await lookup.find(bank, args.user, MemoryRecord, args.id):
        return memory
    raise ValueError(f"{args.user} has no memory {args.id}. Take an id from `cosmos-memory list --status all`.")


def _report(verb: str, memory: Memory, args: argparse.Namespace) -> None:
    held = memory.status == "quarantined"
    if args.json:
        print_json(memory)
    else:
        until = f", until {memory.expires_at.date()}" if memory.expires_at else ""
        say(f"{'Quarantined' if held else verb} {memory.id} ({memory.kind}{until}): {memory.text}")
    if held:
        complain(_HELD)
    elif memory.confidence < (least := Policy().min_confidence):
        complain(f"Its confidence is below {least}, so it is kept but by default not recalled.")


async def _with_progress(doing: str, work: Coroutine[Any, Any, T]) -> T:
    """Await `work`. After a second, show how long it has taken."""
    task, began = asyncio.create_task(work), time.monotonic()
    try:
        with Progress() as progress:
            while not (await asyncio.wait([task], timeout=1))[0]:
                progress.show(f"{doing}... {time.monotonic() - began:.0f} s")
    finally:
        task.cancel()
    return task.result()
