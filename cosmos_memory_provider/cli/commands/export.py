"""`export`: users and spaces as JSON Lines."""

import argparse
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ..._util.json_lines import json_line
from ..._util.strings import counted
from ...bank import MemoryBank
from ...models import Owner
from ...playbook import Playbook
from ..arguments import Commands, add_owners, command
from ..opening import Services
from ..output import Progress, complain
from ..owners import counted_owners, named

_CHECK = "Check --user, --space and --namespace."


def add_to(commands: Commands) -> None:
    parser = command(commands, "export", export, json=False)
    add_owners(parser)
    parser.add_argument("--output", "-o", type=Path, metavar="FILE", help="where to write (default: standard output)")


async def export(args: argparse.Namespace, services: Services) -> None:
    """Write all that is held about users and in spaces as JSON Lines, which `import` reads."""
    to_file = args.output not in (None, Path("-"))
    records = 0
    owners: list[Owner] = []
    bank = services.bank()
    wanted = list(dict.fromkeys(args.owners or [*await bank.users(), *await bank.spaces()]))
    with _opened(args.output if to_file else None) as file, Progress() as progress:
        for owner in wanted:
            before = records
            async for record in bank.export(owner):
                file.write(json_line(record | {"namespace": args.namespace}, ascii_only=not to_file))
                records += 1
                progress.show(f"Exporting... {len(owners)} of {len(wanted)}, {counted(records, 'record')}")
            if records > before:
                owners.append(owner)
            elif args.owners:
                complain(f"Nothing is held about {named(owner)}. Ids are exact: check the spelling.")
        if not args.owners:
            async for record in _shared(bank):
                file.write(json_line(record | {"namespace": args.namespace}, ascii_only=not to_file))
                records += 1
        if not records and to_file and args.output.exists() and args.output.stat().st_size:
            raise ValueError(f"there is nothing to export, so {args.output} was left as it was. {_CHECK}")
    complain(f"Exported {counted(records, 'record')} of {counted_owners(owners)}." + ("" if records else f" {_CHECK}"))


async def _shared(bank: MemoryBank) -> AsyncIterator[dict[str, Any]]:
    """Yield the records that belong to no user: `app:` state and playbooks."""
    for source in (bank.export_app_state(), *(Playbook(bank, id).export() for id in await Playbook.agent_ids(bank))):
        async for record in source:
            yield record


@contextmanager
def _opened(path: Path | None) -> Iterator[IO[str]]:
    """Open standard output, or a file that only its owner can read and that replaces `path` on success."""
    if path is None:
        yield sys.stdout
        sys.stdout.flush()
        return
    if path.exists() and not path.is_file():
        raise ValueError(f"--output: {path} is not a file. Name one, or leave it out for standard output.")
    if path.exists():
        with path.open("rb") as existing:
            if existing.read(13) == b"SQLite format":
                raise ValueError(f"--output: {path} is a SQLite store. Name another file.")
    if not path.parent.is_dir():
        raise ValueError(f"--output: there is no folder {path.parent}")
    descriptor, draft = tempfile.mkstemp(prefix=".export-", dir=path.resolve().parent)
    try:
        with open(descriptor, "w", encoding="utf-8", newline="\n") as file:
            yield file
        os.replace(draft, path.resolve())
    finally:
        Path(draft).unlink(missing_ok=True)
