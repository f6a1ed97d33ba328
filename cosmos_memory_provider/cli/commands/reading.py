"""`list`, `search`, `recall`, `explain` and `audit`: looking into a user's memory, or a space's."""

import argparse
from collections.abc import Sequence
from datetime import UTC
from typing import get_args

from ...models import Filter, Kind, Memory, MemoryStatus, SearchMode
from ..arguments import Commands, command, moment, positive, space, tag
from ..opening import Services
from ..output import ends, print_list, print_result, print_table, say
from ..owners import is_known, named

_IDS_SHOWN = 3
_MARKS = {"superseded": " [replaced]", "ended": " [ended]"}
_KINDS_OF_HIT = (*get_args(Kind), "turn", "summary")


def add_to(commands: Commands) -> None:
    parser = command(commands, "list", list_memories, owner=True)
    parser.add_argument("--status", choices=(*get_args(MemoryStatus), "all"), default="active", help="default: active")
    _add_paging(parser)
    _add_filter(parser, get_args(Kind))

    parser = command(commands, "search", search, owner=True)
    parser.add_argument("query", metavar="QUERY", help="what to look for")
    parser.add_argument("--mode", choices=get_args(SearchMode), default="hybrid", help="default: hybrid")
    parser.add_argument("--limit", type=positive, default=10, metavar="N", help="the most hits (default: 10)")
    parser.add_argument("--past", action="store_true", help="also find memories that were replaced")
    _add_filter(parser, _KINDS_OF_HIT)

    parser = command(commands, "recall", recall, user=True)
    parser.add_argument("query", metavar="QUERY", help="what the user says")
    parser.add_argument("--budget", type=positive, metavar="N", help="the most characters (default: 4000)")
    parser.add_argument("--thread", metavar="ID", help="the thread that it is said in, whose turns are left out")
    parser.add_argument("--why", action="store_true", help="also show why each item ranked")
    parser.add_argument("--space", action="append", default=[], type=space, metavar="NAME", help="recall from it too")
    _add_filter(parser, _KINDS_OF_HIT)

    parser = command(commands, "explain", explain, user=True)
    parser.add_argument("thread", metavar="THREAD", help="a thread's id")

    _add_paging(command(commands, "audit", audit, owner=True))


def _add_paging(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", type=positive, metavar="N", help="stop after N (default: all)")
    parser.add_argument("--after", metavar="ID", help="go on from the last id that you saw")
    parser.add_argument("--newest-first", action="store_true", help="reverse the order")


def _add_filter(parser: argparse.ArgumentParser, kinds: Sequence[str]) -> None:
    group = parser.add_argument_group("filter", "The first four may be repeated. Times are in UTC by default.")
    group.add_argument("--kind", action="append", default=[], choices=kinds, help="only this kind")
    group.add_argument("--tag", action="append", default=[], type=tag, help="only what has this tag")
    group.add_argument(
        "--exclude-tag", action="append", default=[], type=tag, metavar="TAG", help="nothing that has this tag"
    )
    group.add_argument("--subject", action="append", default=[], help="only memories that are filed under this")
    group.add_argument("--since", type=moment, metavar="TIME", help="only what was said then or later")
    group.add_argument("--until", type=moment, metavar="TIME", help="only what was said before then")


def _filter(args: argparse.Namespace) -> Filter | None:
    where = Filter(args.tag, args.exclude_tag, args.kind, args.since, args.until, args.subject)
    return None if where == Filter() else where


async def list_memories(args: argparse.Namespace, services: Services) -> None:
    """List a user's memories, oldest first."""
    status = None if args.status == "all" else args.status
    order = {"after": args.after, "newest_first": args.newest_first}
    where = _filter(args)
    memories = await services.bank().memories(args.owner, status=status, limit=args.limit, where=where, **order)
    rows = ((m.id, m.at.date() if status else m.status, m.kind, m.text + _labels(m)) for m in memories)
    which = " ".join(filter(None, [status, "memories", "that match the filter" if where else ""]))
    headings = ["ID", "SAID" if status else "STATUS", "KIND", "TEXT"]
    print_list(memories, headings, rows, f"No {which} for {named(args.owner)}.", as_json=args.json)


async def search(args: argparse.Namespace, services: Services) -> None:
    """Search a user's memories, turns and summaries."""
    hits = await services.bank().search(
        args.owner, args.query, mode=args.mode, limit=args.limit, past=args.past, where=_filter(args)
    )
    rows = ((h.id, f"{h.score:.2f}", h.kind, h.text + _MARKS.get(h.status, "")) for h in hits)
    print_list(hits, ["ID", "SCORE", "KIND", "TEXT"], rows, "Nothing found.", as_json=args.json)


async def recall(args: argparse.Namespace, services: Services) -> None:
    """Print the block that a model would be handed for a message."""
    bank = services.bank()
    for owner in args.space:  # a mistyped one would only be missing from the block
        await is_known(bank, owner, args.namespace)
    block = await bank.recall(
        args.user, args.query, thread_id=args.thread, budget=args.budget, where=_filter(args), spaces=args.space
    )
    print_result(block, block.text or "Nothing would be recalled.", as_json=args.json)
    if args.why and block.hits and not args.json:
        say(f"\n{len(block.text):,} characters\n")
        print_table(["SCORE", "WHY", "TEXT"], ((f"{hit.score:.2f}", hit.why, hit.text) for hit in block.hits))


async def explain(args: argparse.Namespace, services: Services) -> None:
    """Show what each reply of a thread was handed, as it stands now."""
    replies = await services.bank().explain(args.user, args.thread)
    if args.json or not replies:
        print_result(replies, f"That thread of {named(args.user)} has no stored replies.", as_json=args.json)
        return
    for reply in replies:
        say(f"Reply {reply.turn_id}, {reply.at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC")
        rows = ((hit.id, hit.kind, hit.text + (f" [{hit.why}]" if hit.why else "")) for hit in reply.hits)
        print_list(reply.hits, ["ID", "KIND", "TEXT"], rows, "Nothing is recorded as handed to it.", as_json=False)
        say()


async def audit(args: argparse.Namespace, services: Services) -> None:
    """List the readings and changes of a user's memory, oldest first."""
    events = await services.bank().audit(args.owner, limit=args.limit, after=args.after, newest_first=args.newest_first)
    rows = (
        (e.id, f"{e.at.astimezone(UTC):%Y-%m-%d %H:%M:%S}", e.action, e.caller, e.thread_id or "", _some(e.item_ids))
        for e in events
    )
    empty = f"No audit events for {named(args.owner)}."
    print_list(events, ["ID", "TIME (UTC)", "ACTION", "CALLER", "THREAD", "ITEMS"], rows, empty, as_json=args.json)


def _labels(memory: Memory) -> str:
    labels = [
        *([f"key {memory.key}"] if memory.key else []),
        *(f"subject {name}" for name in memory.subjects),
        *(f"tag {name}" for name in memory.tags),
        *([f"from the {memory.source}"] if memory.source != "user" else []),
        *(["essential"] if memory.essential else []),
        *(["pinned"] if memory.pinned else []),
        *([f"{memory.confidence:.0%} sure"] if memory.confidence < 1 else []),
        *ends(memory),
    ]
    return f" [{', '.join(labels)}]" if labels else ""


def _some(ids: Sequence[str]) -> str:
    more = len(ids) - _IDS_SHOWN
    return " ".join(ids[:_IDS_SHOWN]) + (f" and {more} more" if more > 0 else "")
