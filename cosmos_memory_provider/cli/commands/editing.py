"""`remember`, `correct` and `restore`: changing a user's memory, or a space's."""

import argparse
import json
from datetime import UTC, datetime
from typing import Any, get_args

from ..._util import checks
from ...bank import MemoryBank, acting_as, engine_of
from ...console import lookup
from ...models import Kind, Memory
from ...storage.records import MemoryRecord
from ..arguments import Commands, command, label, moment, tag
from ..opening import Services
from ..output import complain, ends, print_result, with_progress
from ..owners import named

_HELD = "It would widen what an agent may do, so it is not recalled. `cosmos-memory restore` releases it."


def add_to(commands: Commands) -> None:
    parser = command(commands, "remember", remember, owner=True)
    parser.add_argument("text", metavar="TEXT", help="what to remember")
    parser.add_argument("--kind", choices=get_args(Kind), default="fact", help="default: fact")
    parser.add_argument("--confidence", type=float, default=1.0, metavar="C", help="from 0 to 1 (default: 1)")
    parser.add_argument("--pinned", action="store_true", help="put it first in the profile")
    parser.add_argument("--tag", action="append", default=[], type=tag, help="label it; may be repeated")
    parser.add_argument("--key", type=label, help="replace the active memory that has this key")
    parser.add_argument("--metadata", type=_json_object, metavar="JSON", help="data that no model is shown")
    parser.add_argument("--at", type=_past_moment, metavar="TIME", help="when it was said (default: now)")
    parser.add_argument("--subject", action="append", default=[], help="file it under this; may be repeated")
    parser.add_argument("--valid-until", type=moment, metavar="TIME", help="when it stops being true; it is then kept")
    parser.add_argument("--expires", type=moment, metavar="TIME", help="when it is removed, such as 2031-03-02 (UTC)")

    parser = command(commands, "correct", correct, owner=True)
    parser.add_argument("id", metavar="ID", help="a memory's id, from `list`")
    parser.add_argument("text", metavar="TEXT", help="what is true instead")

    parser = command(commands, "restore", restore, owner=True)
    parser.add_argument("id", metavar="ID", help="a memory's id, from `list --status all`")


def _past_moment(text: str) -> datetime:
    """Of two memories that conflict the later wins, so a mistyped year would outrank every update until then."""
    if (time := moment(text)) > datetime.now(UTC):
        raise argparse.ArgumentTypeError(f"{time:%Y-%m-%d %H:%M} UTC is in the future. Give the time when it was said")
    return time


def _json_object(text: str) -> dict[str, Any]:
    try:
        value: dict[str, Any] = json.loads(text)
        checks.metadata(value)
    except (json.JSONDecodeError, RecursionError, TypeError):
        raise argparse.ArgumentTypeError("""must be a JSON object, quoted for the shell: '{"seats": 40}'""") from None
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return value


async def remember(args: argparse.Namespace, services: Services) -> None:
    """Add a memory, creating the store if there is none."""
    bank = services.bank(create=True)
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
        subjects=args.subject,
        valid_until=args.valid_until,
    )
    _report("Remembered", await with_progress("Remembering", saving), bank, args)


async def correct(args: argparse.Namespace, services: Services) -> int:
    """Replace a memory. The old one stays on record as superseded."""
    bank = services.bank()
    if (status := (await _existing(bank, args)).status) != "active":
        raise ValueError(f"{args.id} is {status}. Only an active memory can be corrected: restore or forget it.")
    memory = await with_progress("Correcting", acting_as(bank, "operator").correct(args.owner, args.id, args.text))
    _report("Corrected", memory, bank, args)
    if memory.status == "quarantined":
        complain(f"error: {args.id} was not corrected.")
        return 1
    return 0


async def restore(args: argparse.Namespace, services: Services) -> None:
    """Release a memory from quarantine, or bring back one that was replaced or taken back."""
    bank = services.bank()
    await _existing(bank, args)
    _report("Restored", await with_progress("Restoring", bank.restore(args.owner, args.id)), bank, args)


async def _existing(bank: MemoryBank, args: argparse.Namespace) -> MemoryRecord:
    if found := await (await lookup.records(bank, args.owner)).read(MemoryRecord, [args.id]):
        return found[0]
    raise ValueError(f"{named(args.owner)} has no memory {args.id}. Take an id from `cosmos-memory list --status all`.")


def _report(verb: str, memory: Memory, bank: MemoryBank, args: argparse.Namespace) -> None:
    held = memory.status == "quarantined"
    labels = ", ".join([memory.kind, *ends(memory)])
    said = f"{'Quarantined' if held else verb} {memory.id} ({labels}): {memory.text}"
    print_result(memory, said, as_json=args.json)
    if held:
        complain(_HELD)
    elif memory.status == "superseded":
        complain("A later memory already replaces it, so it is kept only as the past.")
    elif memory.expires_at and memory.expires_at <= datetime.now(UTC):
        complain("It has already expired, so it is neither listed nor recalled.")
    elif memory.status == "ended":
        complain("Its date has passed, so it is kept as history. `list --status ended` shows it.")
    elif memory.confidence < (least := engine_of(bank).policy.min_confidence):
        complain(f"Its confidence is below {least}, so it is kept but not recalled.")
