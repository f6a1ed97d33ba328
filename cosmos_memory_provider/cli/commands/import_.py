"""`import`: from our own export, from another product's, or from the containers of Microsoft's preview."""

import argparse
import asyncio
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..._util.checks import is_identifier
from ..._util.strings import counted
from ...bank import MemoryBank, engine_of
from ...errors import ConfigurationError, StoreError
from ...extractors.rule_based import RuleExtractor
from ...models import Owner, Space
from ...policy import for_learning
from ...preview.importer import Tally, UserImport
from ...stores.cosmos.preview import preview_containers
from ...stores.cosmos.settings import CosmosSettings
from ..arguments import Commands, add_owners, command, endpoint
from ..export_file import ExportFile
from ..importing import files, history
from ..importing.formats import FORMATS, Entry, LeftOut
from ..opening import Services
from ..output import Progress, complain, print_json, print_result, say
from ..owners import counted_owners, named

_CONTAINERS = ["memories", "memories_turns", "memories_summaries"]
_RESUME = "Run the same command again: it carries on where it stopped."


def add_to(commands: Commands) -> None:
    parser = command(commands, "import", run)
    parser.set_defaults(namespace=None)  # so that a tenant's export can tell whether one was chosen
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "files", nargs="*", default=[], metavar="FILE", help="an export's file, zip or folder; - is standard input"
    )
    source.add_argument(
        "--from-preview",
        nargs="?",
        const="",
        type=endpoint,
        metavar="URL",
        help="read the containers of Microsoft's preview package, in this account (default: COSMOS_ENDPOINT)",
    )
    add_owners(parser)
    parser.add_argument("--format", choices=[files.OURS, *FORMATS], help="read it as this, and as nothing else")
    parser.add_argument("--dry-run", action="store_true", help="check and count, but write nothing")
    preview = parser.add_argument_group("with --from-preview")
    preview.add_argument("--learn", action="store_true", help="learn from the turns that the preview never processed")
    preview.add_argument("--preview-database", metavar="NAME", help="default: COSMOS_DATABASE, or else ai_memory")
    preview.add_argument("--preview-containers", nargs="+", metavar="NAME", help=f"default: {' '.join(_CONTAINERS)}")


async def run(args: argparse.Namespace, services: Services) -> int:
    """Read our own export, chats and memories from other products, or Microsoft's preview. It is safe to run again."""
    if args.from_preview is None and (args.learn or args.preview_database or args.preview_containers):
        raise ValueError("--learn, --preview-database and --preview-containers go with --from-preview.")
    if not (is_placed := args.namespace is not None):
        args.namespace = "default"
    if args.from_preview is not None:
        return await _from_preview(args, services)
    with files.opened(args.files, args.format) as sources:
        if all(source.format != files.OURS for source in sources):
            return await _from_others(sources, args, services)
        if len(sources) > 1:
            raise ValueError("import an empty file, or one that `export` wrote, by itself.")
        return await _from_export(sources[0], args, services, is_placed=is_placed)


async def _from_others(sources: Sequence[files.Source], args: argparse.Namespace, services: Services) -> int:
    def entries(doing: str) -> Iterator[Entry]:
        for number, entry in enumerate((entry for source in sources for entry in source.entries()), 1):
            progress.show(f"{doing} entry {number}")
            yield entry

    policy = for_learning(services.policy, has_extractor=services.extractor() is not None)
    with Progress() as progress:
        try:
            plan = history.Plan(entries("Checking"), args.owners or [], policy)
        except ValueError as error:
            raise ValueError(f"nothing was imported. {error}") from None
    if not args.owners and len(plan.owners) == 1 and sources[0].format == "claude":
        raise ValueError("a Claude export names only its own account id. Pass --user ID.")
    _forewarn(plan, services)
    counts, added, left = plan.counts, 0, ""
    if plan.owners and not args.dry_run:
        # Learning starts when all is stored, so that it goes from the oldest to the newest, whatever the file's order.
        await _ready(bank := services.bank(create=True))
        learner, writer = services.bank(learns=True), history.Writer(engine_of(bank), policy)
        if isinstance(engine_of(learner).background.extractor, RuleExtractor):
            complain("No chat model is set up, so RuleExtractor learns the little that it can, and files nothing.")
        with _resumable(), Progress() as progress:
            for entry in entries("Importing"):
                if not isinstance(entry, LeftOut) and entry.user_id in plan.owners:
                    added += await writer.write(plan.owners[entry.user_id], entry)
            await _learn(learner, progress)
            left = await _left(learner, learns=False)
    what = ", ".join(f"{name}: {counts[name]}" for name in ("conversations", "turns", "memories"))
    calls = f"Learning takes about {counted(plan.calls, 'model call')}, and up to as many reviews. Nothing was written."
    said = f"For {counted_owners(plan.owners.values())}, {what}. {calls if args.dry_run else f'New here: {added}.'}"
    result = {"format": sources[0].format, "users": len(plan.owners), **counts, "model_calls": plan.calls}
    result |= {"left_out": plan.left_out, "added": added, "dry_run": args.dry_run}
    print_result(result, said, as_json=args.json)
    if left:
        complain(left)
    return 0


def _forewarn(plan: history.Plan, services: Services) -> None:
    for user_id, owner in plan.owners.items():
        if user_id not in (None, owner):
            complain(f"The file's one user, {user_id}, is imported as {named(owner)}.")
    for what, count in plan.left_out.items():
        complain(f"Left out, {what}: {count}.")
    for noun, plural, ttl, fate in (
        ("turn", "turns", "turn_ttl", "Learned from, but not kept"),
        ("memory", "memories", "fact_ttl", "Left out"),
    ):
        if count := plan.counts[f"old_{plural}"]:
            days = counted(getattr(services.policy, ttl).days, "day")
            complain(
                f"{fate}: {counted(count, noun, plural)} older than {ttl}, {days}."
                f" To keep them, pass --app FILE, with `policy = Policy({ttl}=None)` in that Python file."
            )


async def _learn(bank: MemoryBank, progress: Progress) -> None:
    learning = asyncio.create_task(bank.sweep())
    try:
        while not (await asyncio.wait([learning], timeout=10))[0]:
            progress.show(f"Learning, with {(await bank.status()).pending} pending. Ctrl+C leaves them for your app.")
    finally:
        learning.cancel()
    learning.result()


async def _from_export(source: files.Source, args: argparse.Namespace, services: Services, *, is_placed: bool) -> int:
    with Progress() as progress:
        file, namespaces = ExportFile(source.file), set()

        def records(doing: str) -> Iterator[dict[str, Any]]:
            for number, record in enumerate(file, 1):
                progress.show(f"{doing} record {number}")
                if not args.owners or _owner(record) in args.owners:
                    namespaces.add(str(record.get("namespace") or ""))
                    yield record

        try:
            found = Counter(map(_owner, records("Checking")))
        except ValueError as error:
            raise ValueError(f"nothing was imported, as {source.name} has bad records:\n{error}") from None
        if len(tenants := sorted(namespaces - {""})) > 1:
            raise ValueError(f"{source.name} joins the namespaces {', '.join(tenants)}. Import each export by itself.")
        if not is_placed and tenants not in ([], ["default"]):
            raise ValueError(
                f"nothing was imported, as {source.name} is from the namespace {tenants[0]}. "
                f"Pass --namespace {tenants[0]}, or another name to move it there."
            )
        if not found and not args.owners:
            complain(f"{source.name} is empty. Check that the export succeeded.")
        for owner in sorted(set(args.owners or ()) - found.keys(), key=str):
            complain(f"{source.name} has nothing about {named(owner)}. Ids are exact: check the spelling.")
        if file.zoneless:
            complain(f"Times with no zone, the first on line {file.zoneless}, are taken as UTC.")
        added, left = 0, ""
        if found and not args.dry_run:
            bank = services.bank(create=True)
            await _ready(bank)
            with _resumable():
                added = await bank.load(records("Importing"))
                left = await _left(bank, learns=False)
    total, owners = found.total(), [owner for owner in found if owner]
    what = f"{counted(total, 'record')} of {counted_owners(owners)}"
    if args.dry_run:
        said = f"{what} can be imported. Nothing was written."
    else:
        rest = " The rest were already there, or have expired." if added < total else ""
        said = f"Imported {added} of {what}.{rest}"
    users = sum(isinstance(owner, str) for owner in owners)
    print_result({"records": total, "users": users, "added": added, "dry_run": args.dry_run}, said, as_json=args.json)
    if left:
        complain(left)
    return 0


def _owner(record: dict[str, Any]) -> Owner | None:
    """Whose record it is. `app:` state and playbooks are no one's."""
    return Space(record["space"]) if record.get("space") is not None else record["user_id"]


async def _from_preview(args: argparse.Namespace, services: Services) -> int:
    if any(isinstance(owner, Space) for owner in args.owners or ()):
        raise ValueError("the preview has no spaces. Leave out --space.")
    in_cosmos = None if services.is_file else args.store
    settings = CosmosSettings(
        cosmos_endpoint=args.from_preview or (None if os.environ.get("COSMOS_ENDPOINT") else in_cosmos),
        cosmos_database=args.preview_database,
        cosmos_key=os.environ.get("PREVIEW_COSMOS_KEY"),
    )
    services.push_async_exit(settings)
    if not settings.get("cosmos_endpoint"):
        raise ConfigurationError("Name the preview's account: pass --from-preview URL, or set COSMOS_ENDPOINT.")
    tally, writes, left = Tally(), not args.dry_run, ""
    containers = preview_containers(settings.store(create=False), args.preview_containers or _CONTAINERS)
    source = await services.enter_async_context(containers)
    bank = services.bank(create=writes, learns=writes and args.learn)
    engine = engine_of(bank)
    is_empty = not writes and not await _exists(bank)
    if writes:
        await _ready(bank)
    with _resumable(), Progress() as progress:
        users = list(dict.fromkeys(args.owners or await source.users()))
        for number, user_id in enumerate(users, 1):
            progress.show(f"User {number} of {len(users)}: {counted(tally.copied.total(), 'item')} so far")
            if not is_identifier(user_id):
                tally.skipped["users whose id is empty or over 256 characters"] += 1
            elif rows := await source.documents(user_id):
                one = UserImport(engine, user_id, tally, learn=args.learn, dry_run=args.dry_run, is_empty=is_empty)
                await one.run(rows)
        if writes:
            left = await _left(bank, learns=args.learn)
    _report(tally, args)
    if left:
        complain(left)
    return 0


def _report(tally: Tally, args: argparse.Namespace) -> None:
    copied, skipped = dict(sorted((+tally.copied).items())), dict(sorted((+tally.skipped).items()))
    if args.json:
        counts = {"users": tally.users, "copied": copied, "skipped": skipped, "unlearned": tally.unlearned}
        print_json(counts | {"dry_run": args.dry_run})
        return
    say(f"Users read: {tally.users}." + (" This was a dry run: nothing was written." if args.dry_run else ""))
    for heading, tallied in (("Would copy" if args.dry_run else "Copied", copied), ("Left out", skipped)):
        say(f"{heading}:" if tallied else f"{heading}: nothing")
        for name, count in tallied.items():
            say(f"{count:>8}  {name}")
    if tally.unlearned:
        say(f"The preview never processed {tally.unlearned} of the turns. Add --learn to learn from them.")


async def _ready(bank: MemoryBank) -> None:
    """Fail before the first write if the embedder is down, or does not fit the store."""
    db = engine_of(bank).db
    await db.store()
    if await db.vectors.embed(["memory"]) is None:
        raise ConfigurationError("nothing was imported, as the embedder does not answer. Run `cosmos-memory doctor`.")


async def _exists(bank: MemoryBank) -> bool:
    try:
        await engine_of(bank).db.store()
    except ConfigurationError as error:
        complain(f"Counting as if the store were empty. {error}")
        return False
    return True


async def _left(bank: MemoryBank, *, learns: bool) -> str:
    """Try the background work once, and say what remains of it."""
    if learns:
        await bank.sweep()
    status = await bank.status()
    waiting = {"turns to learn": status.pending, "turns set aside": status.failed, "items to embed": status.unembedded}
    counts = ", ".join(f"{name}: {count}" for name, count in waiting.items() if count)
    return f"Left for your app or `cosmos-memory worker`, {counts}. `cosmos-memory status` says more." if counts else ""


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise StoreError(f"{error} {_RESUME}") from error
