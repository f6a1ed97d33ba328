"""`subjects`: what a user's memories, or a space's, are filed under."""

import argparse
from datetime import UTC

from ...bank import MemoryBank, engine_of
from ...console import lookup
from ...recall.block import as_line
from ...recall.browsing import dated_record
from ...storage.records import MemoryRecord, SubjectRecord, subject_id
from ..arguments import Commands, Once, command
from ..opening import Services
from ..output import confirm, print_list, print_result, with_progress
from ..owners import named


def add_to(commands: Commands) -> None:
    parser = command(commands, "subjects", subjects, owner=True)
    parser.add_argument("name", nargs="?", metavar="NAME", help="show this subject's dated record")
    parser.add_argument("--rename", action=Once, metavar="NEW", help="rename it; a name that is taken merges the two")
    parser.add_argument("--yes", action="store_true", help="do not ask before merging")


async def subjects(args: argparse.Namespace, services: Services) -> None:
    """List a user's subjects with their counts, or show or rename one."""
    if args.name is not None:
        await (_show if args.rename is None else _rename)(services.bank(), args)
        return
    if args.rename is not None:
        raise ValueError("name the subject to rename: cosmos-memory subjects OLD --rename NEW")
    found = await services.bank().subjects(args.owner)
    rows = ((subject.count, subject.at.date(), subject.name) for subject in found)
    print_list(found, ["COUNT", "LATEST", "SUBJECT"], rows, f"No subjects for {named(args.owner)}.", as_json=args.json)


async def _show(bank: MemoryBank, args: argparse.Namespace) -> None:
    visible = await lookup.records(bank, args.owner)
    if not (lines := await dated_record(visible, subject_id(args.name))):
        raise _unknown(args)
    memories = [line.record.public(visible.now) for line in lines if isinstance(line.record, MemoryRecord)]
    rows = ((line.record.id, *as_line(line, UTC)) for line in lines)
    print_list(memories, ["ID", "SAID", "TEXT"], rows, "", as_json=args.json)


async def _rename(bank: MemoryBank, args: argparse.Namespace) -> None:
    db, old, new = engine_of(bank).db, subject_id(args.name), subject_id(args.rename)
    names = {subject.id: subject.name for subject in await db.read(SubjectRecord, db.user(args.owner), [old, new])}
    if old not in names:
        raise _unknown(args)
    if merges := len(names) > 1:
        confirm(f'Merge "{names[old]}" into "{names[new]}"? This cannot be undone.', yes=args.yes)
    await with_progress("Renaming", bank.rename_subject(args.owner, args.name, args.rename))
    said = f'Merged "{names[old]}" into "{names[new]}".' if merges else f'Renamed "{names[old]}".'
    print_result({"renamed": args.name, "into": args.rename, "merged": merges}, said, as_json=args.json)


def _unknown(args: argparse.Namespace) -> ValueError:
    return ValueError(f'{named(args.owner)} has no subject "{args.name}". `cosmos-memory subjects` lists them.')
