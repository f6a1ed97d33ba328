"""Learn guidelines from the training tasks, then measure each dose on the test tasks.

Set OPENAI_BASE_URL to an OpenAI-compatible server. docs/reference/performance.md has what a small model scored.
"""

import argparse
import asyncio

from held_out import build, check, tasks
from scenarios import TRAINING
from small_model import client

from cosmos_memory_provider import GuidelineProvider, MemoryBank, Playbook, Policy, calibrate


async def train(playbook: Playbook) -> None:
    provider = GuidelineProvider(playbook, dose="none", user_id="trainer")
    for task in TRAINING:
        agent = build(task, provider)
        session = agent.create_session()
        passed = check(task, await agent.run(task["prompt"], session=session))
        await provider.report(session, success=passed)
        print(f"{'passed' if passed else 'failed'}  {task['prompt']}", flush=True)


async def main(store: str, count: int | None) -> None:
    # The long quiet time keeps the learning from competing with the runs for a local model.
    async with MemoryBank(store, policy=Policy(extract=False, batch_delay=3600)) as bank:
        # Every training run is our own, so no second user has to confirm what it teaches.
        playbook = Playbook(bank, "office", chat_client=client(), min_users=1)
        if not await playbook.guidelines():
            await train(playbook)
            if not await bank.flush(timeout=1800):
                raise SystemExit("The learning did not finish. Is the model still answering?")
            await playbook.consolidate()
        for guideline in await playbook.guidelines():
            print(f"support {guideline.support}  {guideline.text}  (for: {guideline.task})", flush=True)
        print(await calibrate(playbook, tasks[:count], build=build, check=check))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", nargs="?", default="office.db", help="a SQLite file; a trained one is reused")
    parser.add_argument("--tasks", type=int, metavar="N", help="test on the first N tasks only")
    args = parser.parse_args()
    asyncio.run(main(args.store, args.tasks))
