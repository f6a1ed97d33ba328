"""`remember`, `correct`, `restore`, `forget`, `erase` and `merge`: changing a user's memory, or a space's."""

import argparse
import asyncio
import json
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar, get_args

from ..._util.strings import shortened
from ...bank import MemoryBank, engine_of
from ...console import lookup
from ...engine import listing
from ...memory.provenance import Decision
from ...models import Kind, Memory, Owner, Space
from ...policy import Policy
from ...sessions.records import Version
from ...storage.records import MemoryRecord
from ..arguments import Commands, command, moment
from ..opening import open_bank
from ..output import Progress, complain, confirm, named, print_json, print_result, say

T = TypeVar("T")

_MOST_SHOWN = 20
_HELD = "It would widen what an agent may do, so it is not recalled. `cosmos-memory restore` releases it."


def add_to(commands: Commands) -> None:
    parser = command(commands, "remember", remember, owner=True)
    parser.add_argument("text", metavar="TEXT", help="what to remember")
    parser.add_argument("--kind", choices=get_args(Kind), default="fact", help="default: fact")
    parser.add_argument("--confidence", type=float, default=1.0, metavar="C", help="from 0 to 1 (default: 1)")
    parser.add_argument("--pinned", action="store_true", help="put it first in the profile")
    parser.add_argument("--tag", action="append", default=[], help="label it; may be repeated")
    parser.add_argument("--key", help="replace the active memory that has this key")
    parser.add_argument("--metadata", type=_json_object, metavar="JSON", help="data that no model is shown")
    parser.add_argument("--at", type=moment, metavar="TIME", help="when it was said (default: now)")
    parser.add_argument("--expires", type=moment, metavar="TIME", help="when it ends, such as 2031-03-02 (UTC)")

    parser = command(commands, "correct", correct, owner=True)
    parser.add_argument("id", metavar="ID", help="a memory's id, from `list`")
    parser.add_argument("text", metavar="TEXT", help="what is true instead")

    parser = command(commands, "restore", restore, owner=True)
    parser.add_argument("id", metavar="ID", help="a memory's id, from `list --status all`")

    parser = command(commands, "forget", forget, owner=True)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("id", nargs="?", metavar="ID", help="an id from `list` or `search`")
    what.add_argument("--thread", metavar="ID", help="forget this thread instead")
    parser.add_argument("--yes", action="store_true", help="do not ask")

    command(commands, "erase", erase, owner=True).add_argument("--yes", action="store_true", help="do not ask")

    parser = command(commands, "merge", merge, user=True)
    parser.add_argument("--into", required=True, metavar="USER", help="the id of the user who the guest is")
    parser.add_argument("--yes", action="store_true", help="do not ask")


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise argparse.ArgumentTypeError("""must be a JSON object, quoted for the shell: '{"ticket": 4471}'""")


async def remember(args: argparse.Namespace) -> None:
    """Add a memory, creating the store if there is none."""
    async with open_bank(args, create=True) as bank:
        saving = bank.remember(
            args.owner,
            args.text,
            kind=args.kind,
            confidence=args.confidence,
            pinned=args.pinned,
            key=args.key,
            tags=args.tag,
            metadata=args.metadata,
            at=args.at,
            expires_at=args.expires,
        )
        _report("Remembered", await _with_progress("Remembering", saving), args)


async def correct(args: argparse.Namespace) -> int:
    """Replace a memory. The old one stays on record as superseded."""
    async with open_bank(args) as bank:
        if (status := (await _existing(bank, args)).status) != "active":
            raise ValueError(f"{args.id} is {status}. Only an active memory can be corrected: restore or forget it.")
        memory = await _with_progress("Correcting", bank.correct(args.owner, args.id, args.text))
    _report("Corrected", memory, args)
    if memory.status == "quarantined":
        complain(f"error: {args.id} was not corrected.")
        return 1
    return 0


async def restore(args: argparse.Namespace) -> None:
    """Release a memory from quarantine, or bring back one that was replaced or taken back."""
    async with open_bank(args) as bank:
        await _existing(bank, args)
        _report("Restored", await _with_progress("Restoring", bank.restore(args.owner, args.id)), args)


async def forget(args: argparse.Namespace) -> None:
    """Remove a memory, search hit or thread for good, with the words that carried it."""
    if args.thread is not None and isinstance(args.owner, Space):
        raise ValueError("a space has no threads. Name one of its memories, from `cosmos-memory list`.")
    async with open_bank(args) as bank:
        known = await (_forget_item(bank, args) if args.thread is None else _forget_thread(bank, args))
    forgotten = args.id or args.thread
    said = f"Forgot {forgotten}." if known else "Nothing was forgotten."
    print_result({"forgotten": forgotten} | ({} if known else {"found": False}), said, as_json=args.json)


async def erase(args: argparse.Namespace) -> None:
    """Remove all that is held about a user, or in a space, for good."""
    async with open_bank(args) as bank:
        known = await _is_known(bank, args.owner, args.namespace)
        confirm(f"Erase all that is held about {named(args.owner)}? This cannot be undone.", yes=args.yes)
        await _with_progress("Erasing", bank.erase(args.owner))  # even so: it finishes an erasure that was cut short
    said = f"Erased {named(args.owner)}." if known else "Nothing was erased."
    print_result({"erased": str(args.owner)} | ({} if known else {"found": False}), said, as_json=args.json)


async def merge(args: argparse.Namespace) -> None:
    """Move all that a guest (--user) has to another user, and erase the guest. It is safe to run again."""
    async with open_bank(args) as bank:
        if known := await _is_known(bank, args.user, args.namespace):
            new = "" if await _is_known(bank, args.into, args.namespace) else "the new user "
            confirm(f"Move all that {args.user} has to {new}{args.into}? This cannot be undone.", yes=args.yes)
            await _with_progress("Merging", bank.merge(args.user, args.into))
    said = f"Merged {args.user} into {args.into}." if known else "Nothing was merged."
    result = {"merged": args.user, "into": args.into}
    print_result(result | ({} if known else {"found": False}), said, as_json=args.json)


async def _is_known(bank: MemoryBank, owner: Owner, namespace: str) -> bool:
    """Whether the store has `owner`. If not, say so and name the near matches."""
    if await lookup.exists(bank, owner):
        return True
    if isinstance(owner, Space):
        complain(f"No such space in the namespace {namespace}: {owner}. `cosmos-memory spaces` lists them.")
        return False
    complain(f"No such user in the namespace {namespace}: {owner}. Ids are exact.")
    for user_id, elsewhere in await listing.similar_users(engine_of(bank).transactions, owner):
        complain(f"  Did you mean {user_id}, in the namespace {elsewhere}?")
    return False


async def _forget_item(bank: MemoryBank, args: argparse.Namespace) -> bool:
    decision = await _with_progress("Looking", engine_of(bank).forgetter.preview(args.owner, args.id))
    await _show(bank, args, decision)
    texts = [memory.text for memory in decision.memories if memory.id == args.id] if decision else []
    what = f'"{texts[0]}" and its earlier versions' if texts else args.id
    confirm(f"Forget {what}? This cannot be undone.", yes=args.yes)
    if not await _with_progress("Forgetting", bank.forget(args.owner, args.id)):
        raise ValueError(
            f"{named(args.owner)} has no item {args.id}. Take an id from `cosmos-memory list` or `search`."
        )
    return True


async def _forget_thread(bank: MemoryBank, args: argparse.Namespace) -> bool:
    engine = engine_of(bank)
    decision = await _with_progress("Looking", engine.forgetter.preview_thread(args.owner, args.thread))
    if not (changes := await listing.affected(engine.transactions, args.owner, decision.cleanup)):
        complain(f"{args.owner} has no recorded turns in a thread {args.thread}. Ids are exact: check the spelling.")
    if names := sorted({each.name for each, _ in changes if isinstance(each, Version)}):
        complain(f"Its artifacts go with it: {', '.join(names)}")
    await _show(bank, args, decision)
    confirm(f"Forget thread {args.thread} and the memories that rest on it alone? This cannot be undone.", yes=args.yes)
    await _with_progress("Forgetting", bank.forget_thread(args.owner, args.thread))
    return bool(changes)


async def _show(bank: MemoryBank, args: argparse.Namespace, decision: Decision | None) -> None:
    """List the other memories that go, and the mentions that stay."""
    going = [memory for memory in decision.memories if memory.id != args.id] if decision else []
    staying = await _with_progress("Looking", engine_of(bank).forgetter.mentions(args.owner, decision))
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
    if memory := await lookup.find(bank, args.owner, MemoryRecord, args.id):
        return memory
    raise ValueError(f"{named(args.owner)} has no memory {args.id}. Take an id from `cosmos-memory list --status all`.")


def _report(verb: str, memory: Memory, args: argparse.Namespace) -> None:
    held = memory.status == "quarantined"
    if args.json:
        print_json(memory)
    else:
        until = f", until {memory.expires_at.date()}" if memory.expires_at else ""
        say(f"{'Quarantined' if held else verb} {memory.id} ({memory.kind}{until}): {memory.text}")
    if held:
        complain(_HELD)
    elif memory.status == "superseded":
        complain("A later memory already replaces it, so it is kept only as the past.")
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
