"""The guidelines sample, for a model that remembers its earlier requests. Run `train`, `learn` and `calibrate` in turn.

Each kind of request goes to a URL of its own, a desk: train, learn, none, curated and full. Put a fresh model behind
each. Only `learn` ever sees a complaint. `learn` starts again from the stored training runs each time.
"""

import argparse
import asyncio
import json
import os
import re
import shutil
import sys
from collections.abc import Awaitable, Callable
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from agent_framework import Agent, AgentContext, agent_middleware
from agent_framework.openai import OpenAIChatCompletionClient
from openai import AsyncOpenAI

from cosmos_memory_provider import Guideline, GuidelineProvider, MemoryBank, Playbook, Policy, calibrate
from cosmos_memory_provider.guidelines.dosing import Dose
from cosmos_memory_provider.guidelines.scoring import Calibration, Trial, judge

from .common import PATIENCE

sys.path.insert(0, str(Path(__file__).parents[1] / "samples" / "guidelines"))
audit, sample = import_module("audit"), import_module("main")

POLICY = Policy(extract=False)
DOSES: tuple[Dose, ...] = get_args(Dose)
# What a guideline must mention to state each convention. Whether it states it rightly is for a reader to say.
MENTIONS = {
    "handling fee": r"\b(4|four)\b",
    "phone refunds": r"bank.transfer",
    "glass": r"heron",
    "Ireland": r"porto",
    "supplier claims": r"purchasing",
    "new address": r"relabel",
    "trade cancellations": r"planning",
    "vouchers": r"\b45\b",
}


def client_at(desk: str, args: argparse.Namespace) -> OpenAIChatCompletionClient[Any]:
    url, key = args.endpoint.replace("{desk}", desk), os.environ.get("ANSWERS_API_KEY", "none")
    return OpenAIChatCompletionClient(args.model, async_client=AsyncOpenAI(base_url=url, api_key=key, timeout=PATIENCE))


def stating(name: str, guidelines: list[Guideline]) -> list[Guideline]:
    return [guideline for guideline in guidelines if re.search(MENTIONS[name], guideline.text, re.IGNORECASE)]


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


async def train(args: argparse.Namespace) -> None:
    folder, client = emptied(args.folder / "trained"), client_at("train", args)
    async with MemoryBank(folder / "shop.db", policy=POLICY) as bank:
        playbook = Playbook(bank, "shop")  # with no client, it only stores the runs
        found = await asyncio.gather(*(sample.train(playbook, client, scenario) for scenario in sample.TRAINING))
    (folder / "complaints.json").write_text(json.dumps(found))
    print(f"{found.count([])} of {len(found)} training runs passed.")


async def learn(args: argparse.Namespace) -> None:
    folder = shutil.copytree(args.folder / "trained", emptied(args.folder / "learned"), dirs_exist_ok=True)
    policy = Policy(extract=False, screen=lambda text: False) if args.no_screen else POLICY
    async with MemoryBank(folder / "shop.db", policy=policy) as bank:
        playbook = Playbook(bank, "shop", chat_client=client_at("learn", args), min_users=1)
        if not await bank.flush(PATIENCE):
            raise SystemExit("The learning did not finish. Run it again.")
        await playbook.consolidate()
        guidelines = await playbook.guidelines()

    def show(heading: str, some: list[Guideline]) -> None:
        lines = [f"support {found.support}{'' if found.shared else ', NOT SHARED'}: {found.text}" for found in some]
        print(heading, *(lines or ["no guideline"]), sep="\n    ")

    runs = json.loads((folder / "complaints.json").read_text())
    for name, convention in audit.CONVENTIONS.items():
        broken = sum(convention.complaint in complaints for complaints in runs)
        show(f"{name}, broken in {broken} training runs. {convention.complaint}", stating(name, guidelines))
    show("Others", [found for found in guidelines if not any(stating(name, [found]) for name in MENTIONS)])


class Desk:
    """One dose's model. It takes one run at a time, so that no two runs' guidelines are before it together."""

    def __init__(self, client: OpenAIChatCompletionClient[Any]) -> None:
        self.client, lock = client, asyncio.Lock()

        @agent_middleware
        async def in_turn(context: AgentContext, call_next: Callable[[], Awaitable[None]]) -> None:
            async with lock:
                await call_next()

        self.middleware = [in_turn]


async def calibrate_one(playbook: Playbook, desks: dict[Dose, Desk], scenario: Any) -> Calibration:
    """Print how each run went, and which of the conventions that it needed were not in its own dose."""
    shops: list[tuple[Dose, Any]] = []

    def build(task: object, guidelines: GuidelineProvider) -> Agent[Any]:
        shop, desk = sample.Shop(scenario.order), desks[guidelines.dose]
        shops.append((guidelines.dose, shop))
        agent = shop.agent(desk.client, guidelines)
        agent.middleware = desk.middleware
        return agent

    async def check(task: object, response: object) -> bool:
        dose, shop = shops[-1]
        found, given = audit.complaints(scenario, shop), await playbook.select(scenario.prompt, dose=dose)
        needed = (name for name, convention in audit.CONVENTIONS.items() if convention.applies(scenario))
        lacking = ", ".join(name for name in needed if not stating(name, given)) or "nothing"
        outcome = f"{'failed' if found else 'passed'} with {len(given)} guidelines, lacking {lacking}."
        print(f"{scenario.order.number} {dose:8}{outcome}", *found, flush=True)
        return not found

    return await calibrate(playbook, [{"prompt": scenario.prompt}], build=build, check=check)


async def measure(args: argparse.Namespace) -> None:
    """`calibrate` makes one run at a time. So each scenario has its own, to keep all three desks busy."""
    if not (store := args.folder / "learned" / "shop.db").exists():
        raise SystemExit("Run `learn` first.")
    desks = {dose: Desk(client_at(dose, args)) for dose in DOSES}
    async with MemoryBank(store, policy=POLICY) as bank:
        playbook = Playbook(bank, "shop", min_users=1)
        results = await asyncio.gather(*(calibrate_one(playbook, desks, scenario) for scenario in sample.HELD_OUT))

    def trial(result: Calibration, dose: Dose) -> Trial:
        score = result.scores[dose]
        return Trial(bool(score.tgc), round(score.tokens) if score.tokens else None, bool(score.crashes))

    print(judge({dose: [[trial(result, dose)] for result in results] for dose in DOSES}))


def main() -> None:
    steps = {"train": train, "learn": learn, "calibrate": measure}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("folder", type=Path, help="where the stores are kept, in trained/ and learned/")
    parser.add_argument("--endpoint", required=True, metavar="URL", help="a base URL that holds {desk}")
    parser.add_argument("--model", default="model", help="its key, if it needs one, is in ANSWERS_API_KEY")
    parser.add_argument("--no-screen", action="store_true", help="learn without the screen, to see what it drops")
    args = parser.parse_args()
    asyncio.run(steps[args.step](args))


if __name__ == "__main__":
    main()
