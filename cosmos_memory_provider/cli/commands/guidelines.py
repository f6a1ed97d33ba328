"""`guidelines`: reviewing, editing and calibrating what an agent has learned about its job."""

import argparse
from itertools import count
from pathlib import Path
from typing import Any

from ...agents.calibration import Task, calibrate
from ...agents.guidelines import GuidelineProvider
from ...playbook import Guideline, Playbook
from ..arguments import Commands, Run, command, positive
from ..opening import Services
from ..output import Progress, complain, confirm, print_json, print_result, print_table
from ..user_code import errors_located_in, names_in

_SETTINGS = ("min_users", "budget", "floor")
_HARNESS = ("tasks", "build", "check")


def add_to(commands: Commands) -> None:
    summary = "Review, edit and calibrate what an agent has learned about its job."
    group = commands.add_parser("guidelines", help=summary, description=summary)
    actions = group.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, run: Run) -> argparse.ArgumentParser:
        parser = command(actions, name, run)
        parser.add_argument("--agent", required=name != "list", help="the agent's id, as its Playbook has it")
        if name in ("list", "calibrate"):
            parser.add_argument("--min-users", type=positive, metavar="N", help="as the app's Playbook has it")
        return parser

    action("list", list_)

    parser = action("add", add)
    parser.add_argument("text", metavar="TEXT", help="the guideline, which is kept word for word")
    parser.add_argument("--task", required=True, help="the kind of task that it is for")
    parser.add_argument("--support", type=positive, default=1, metavar="N", help="3 makes it core (default: 1)")

    action("approve", approve).add_argument("id", metavar="ID", help="a guideline's id, from `list`")

    parser = action("remove", remove)
    parser.add_argument("id", metavar="ID", help="a guideline's id, from `list`")
    parser.add_argument("--yes", action="store_true", help="do not ask")

    action("consolidate", consolidate)

    parser = action("calibrate", calibrate_)
    parser.add_argument("file", type=Path, metavar="FILE", help="a Python file that defines tasks, build and check")
    parser.add_argument("--budget", type=positive, metavar="N", help="as the app's Playbook has it")
    parser.add_argument("--floor", type=float, metavar="COSINE", help="as the app's Playbook has it")


async def list_(args: argparse.Namespace, services: Services) -> None:
    """List an agent's guidelines or, without --agent, the agents that have any."""
    if args.agent is None:
        agents = await Playbook.agent_ids(services.bank())
        return print_json(agents) if args.json else print_table(["AGENT"], ([agent] for agent in agents))
    guidelines = await _playbook(args, services).guidelines()
    if args.json:
        return print_json(guidelines)
    rows = ([entry.id, entry.support, entry.users, _reach(entry), entry.kind, entry.text] for entry in guidelines)
    return print_table(["ID", "SUPPORT", "USERS", "REACH", "KIND", "TEXT"], rows)


async def add(args: argparse.Namespace, services: Services) -> None:
    """Add an approved guideline, creating the store if there is none."""
    guideline = await _playbook(args, services, create=True).add(args.text, task=args.task, support=args.support)
    print_result(guideline, f"Added {guideline.id}.", as_json=args.json)


async def approve(args: argparse.Namespace, services: Services) -> None:
    """Put a learned guideline before every user."""
    playbook = _playbook(args, services)
    guideline = await playbook.approve((await _existing(playbook, args.id)).id)
    print_result(guideline, f"Approved {guideline.id}: {guideline.text}", as_json=args.json)


async def remove(args: argparse.Namespace, services: Services) -> None:
    """Delete a guideline, and keep its wordings from being learned again."""
    playbook = _playbook(args, services)
    guideline = await _existing(playbook, args.id)
    confirm(f'Remove "{guideline.text}"?', yes=args.yes)
    await playbook.remove(guideline.id)
    print_result({"removed": guideline.id}, f"Removed {guideline.id}.", as_json=args.json)


async def consolidate(args: argparse.Namespace, services: Services) -> None:
    """Merge guidelines that say the same, and renew the fixed part of each dose."""
    if (client := services.chat_client) is None:
        complain("No chat model is set (CHAT_MODEL or OPENAI_CHAT_MODEL), so only repeats are merged.")
    playbook = _playbook(args, services, chat_client=client)
    merged, left = await playbook.consolidate(), len(await playbook.guidelines())
    print_result(
        {"merged": merged, "guidelines": left}, f"Merged: {merged}. Guidelines now: {left}.", as_json=args.json
    )


async def calibrate_(args: argparse.Namespace, services: Services) -> None:
    """Run held-out tasks at every dose, and recommend one. FILE is run as Python."""
    harness = names_in(args.file)
    if missing := [name for name in _HARNESS if name not in harness]:
        raise ValueError(f"{args.file} must define {', '.join(missing)}, as `calibrate` takes them.")
    playbook = _playbook(args, services)
    if not await playbook.select("", dose="full"):
        raise ValueError("this agent has no shared guidelines, so every dose is the same. See `guidelines list`.")
    with errors_located_in(args.file), Progress() as progress:
        runs = count(1)

        def build(task: Task, provider: GuidelineProvider) -> Any:
            progress.show(f"Run {next(runs)}, at the dose {provider.dose}")
            return harness["build"](task, provider)

        calibration = await calibrate(playbook, harness["tasks"], build=build, check=harness["check"])
    print_result(calibration, str(calibration), as_json=args.json)


def _playbook(args: argparse.Namespace, services: Services, *, create: bool = False, **options: Any) -> Playbook:
    options |= {name: value for name in _SETTINGS if (value := getattr(args, name, None)) is not None}
    return Playbook(services.bank(create=create), args.agent, **options)


async def _existing(playbook: Playbook, id: str) -> Guideline:
    for guideline in await playbook.guidelines():
        if guideline.id == id:
            return guideline
    raise ValueError(f"{playbook.agent_id} has no guideline {id}. `cosmos-memory guidelines list` shows the ids.")


def _reach(guideline: Guideline) -> str:
    return "approved" if guideline.approved else "shared" if guideline.shared else "own users"
