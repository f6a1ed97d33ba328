"""`relearn`, `sync`, `retention` and `namespaces`: changing one's mind about what is stored."""

import argparse
import time
from dataclasses import replace
from datetime import timedelta

from ..._util.strings import counted, shortened
from ...bank import MemoryBank, engine_of
from ...engine.retention import LIFETIMES, Retention
from ...engine.syncing import Sync
from ...errors import ConfigurationError, MemoryProviderError
from ...memory.relearning import QUEUED
from ...stores.cosmos.settings import CosmosSettings
from ...stores.sqlite import SqliteStore
from ..arguments import Commands, Once, command, store_address
from ..opening import Services
from ..output import Progress, complain, confirm, print_list, print_result
from ..owners import is_known

_POLL_SECONDS = 5
_STALLED_SECONDS = 60


def add_to(commands: Commands) -> None:
    command(commands, "namespaces", namespaces)

    either = command(commands, "relearn", relearn).add_mutually_exclusive_group()
    either.add_argument("--user", action=Once, help="only this user's")
    either.add_argument("--resume", action="store_true", help="queue nothing, and finish what an earlier run left")

    parser = command(commands, "sync", sync)
    parser.add_argument("source", type=store_address, help="the SQLite file or Cosmos DB endpoint to copy from")
    for name in ("namespace", "database", "container"):
        parser.add_argument(f"--source-{name}", metavar="NAME", help="if it is not the target's")

    parser = command(commands, "retention", retention)
    for name in LIFETIMES:
        option, meaning = f"--{name.replace('_', '-')}", f'Policy.{name}, in days or "forever"'
        parser.add_argument(option, type=_lifetime, default=argparse.SUPPRESS, metavar="DAYS", help=meaning)
    parser.add_argument("--dry-run", action="store_true", help="only count")
    parser.add_argument("--yes", action="store_true", help="do not ask")


async def namespaces(args: argparse.Namespace, services: Services) -> None:
    """List the store's namespaces."""
    names = await services.bank().namespaces()
    print_list(names, ["NAMESPACE"], ([name] for name in names), "The store is empty.", as_json=args.json)


async def relearn(args: argparse.Namespace, services: Services) -> int:
    """Learn stored turns again, and file the memories that have no subject.

    Pass --app, so that the app's topics, tags and lifetimes apply. If it is stopped, go on with --resume.
    """
    bank = services.bank(learns=True)
    engine = engine_of(bank)
    services.push_async_callback(engine.background.jobs.close)  # or Ctrl+C would wait for the queue
    if not engine.background.may_relearn:
        raise ConfigurationError("relearn needs a model: set OPENAI_CHAT_MODEL or CHAT_MODEL, or pass --app.")
    if args.user is not None and not await is_known(bank, args.user, args.namespace):
        return 1
    queued = 0 if args.resume else await bank.relearn(args.user)
    what = counted(queued, "turn or memory", "turns and memories")
    complain("Going on." if args.resume else f"Queued {what}. If this stops, pass --resume.")
    left, moved_at = 0, time.monotonic()
    with Progress() as progress:
        while not await bank.flush(_POLL_SECONDS):
            if left != (left := sum([1 async for _ in engine.db.find(QUEUED)])):
                moved_at = time.monotonic()
            if (error := engine.background.jobs.last_error) and time.monotonic() - moved_at > _STALLED_SECONDS:
                raise MemoryProviderError(f"Learning keeps failing: {error}. Go on later with --resume.")
            progress.show(f"Relearning... {left} left of the batches and memories")
    print_result({"queued": queued}, "All of it has been read again.", as_json=args.json)
    return 0


async def sync(args: argparse.Namespace, services: Services) -> None:
    """Make --store equal to another store, which may be in use. Run it again to go on, or to catch up.

    --embedder and --app describe the target. It refuses a target that anything else has written to.
    """
    target = services.bank(create=True)
    settings = CosmosSettings(
        cosmos_endpoint=args.source, cosmos_database=args.source_database, cosmos_container=args.source_container
    )
    services.push_async_exit(settings)
    store = settings.store(create=False) if "://" in args.source else SqliteStore(args.source, create=False)
    namespace = args.source_namespace or args.namespace
    source = MemoryBank(store, embedder=services.embedder(), namespace=namespace, worker=False)  # it embeds nothing
    services.push_async_callback(source.close)
    work = Sync(engine_of(source), engine_of(target))
    names = await source.namespaces()
    others = [name for name in names if name != namespace]
    if is_empty := bool(others) and namespace not in names:  # go on, as a copy of what was erased must still go
        complain(f"The source has nothing in the namespace {namespace}. It has: {shortened(', '.join(others), 400)}.")
    with Progress() as progress:
        changed = await work.run(lambda done, total: progress.show(f"Syncing... {done} of {total}"))
    if is_empty and not changed:
        raise ValueError("nothing was copied. Name one of the source's with --namespace or --source-namespace.")
    if others:
        complain(f"The source has {counted(len(others), 'other namespace')}. Sync each with --namespace.")
    print_result({"changed": changed}, f"Wrote or deleted {counted(changed, 'record')}.", as_json=args.json)


async def retention(args: argparse.Namespace, services: Services) -> None:
    """Apply lifetimes to what is already stored: those that you name, or those of --app. It is safe to run again."""
    given = {name: getattr(args, name) for name in LIFETIMES if name in args}
    if not (named := LIFETIMES if "policy" in services.app else tuple(given)):
        raise ValueError("name the lifetimes: pass --turn-ttl, --episodic-ttl or --fact-ttl, or --app with a policy.")
    engine = engine_of(services.bank(policy=replace(services.policy, **given)))

    async def run(doing: str, *, dry_run: bool) -> Retention:
        with Progress() as progress:
            work = Retention(engine, named, dry_run=dry_run)
            return await work.run(lambda done, total: progress.show(f"{doing}... {done} of {total}"))

    def described(work: Retention) -> str:
        return f"{counted(work.removed, 'item')} to remove, and {work.changed - work.removed} to date anew"

    done = await run("Counting", dry_run=True)
    if not args.dry_run:
        if done.changed:
            confirm(f"The namespace {args.namespace} has {described(done)}. Go ahead, for good?", yes=args.yes)
        done = await run("Applying", dry_run=False)
    result = {"changed": done.changed, "removed": done.removed, "dry_run": args.dry_run}
    print_result(result, f"{'Found' if args.dry_run else 'Done:'} {described(done)}.", as_json=args.json)


def _lifetime(text: str) -> timedelta | None:
    if text != "forever" and not (text.isdecimal() and len(text) < 7):
        raise argparse.ArgumentTypeError(f'must be a whole number of days or "forever", not {text!r}')
    return None if text == "forever" else timedelta(days=int(text))
