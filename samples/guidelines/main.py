"""Learn a shop's unwritten conventions from failed runs, then measure each dose on held-out requests.

Set OPENAI_CHAT_MODEL and OPENAI_API_KEY, and OPENAI_BASE_URL for a server of your own. Then run
`python samples/guidelines/main.py`. It needs the extra `local`, and makes about 250 model calls. Delete shop.db to
train again.
"""

import asyncio
import os

from agent_framework import Agent, AgentResponse, SupportsChatGetResponse
from agent_framework.openai import OpenAIChatCompletionClient
from audit import complaints
from scenarios import HELD_OUT, TRAINING, Scenario
from shop import Shop

from cosmos_memory_provider import GuidelineProvider, MemoryBank, Playbook, Policy, calibrate


async def train(playbook: Playbook, client: SupportsChatGetResponse, scenario: Scenario) -> list[str]:
    """Run one scenario and report how it turned out. Returns the complaints."""
    shop, guidelines = Shop(scenario.order), GuidelineProvider(playbook, dose="none", user_id="trainer")
    agent = shop.agent(client, guidelines)
    session = agent.create_session()
    await agent.run(scenario.prompt, session=session)
    found = complaints(scenario, shop)
    await guidelines.report(session, success=not found, feedback=" ".join(found))
    return found


async def measure(playbook: Playbook, client: SupportsChatGetResponse) -> None:
    shops: dict[Scenario, Shop] = {}

    def build(task: dict, guidelines: GuidelineProvider) -> Agent:
        shop = shops[task["given"]] = Shop(task["given"].order)
        return shop.agent(client, guidelines)

    def check(task: dict, response: AgentResponse) -> bool:
        return not complaints(task["given"], shops[task["given"]])

    tasks = [{"prompt": scenario.prompt, "given": scenario} for scenario in HELD_OUT]
    print(await calibrate(playbook, tasks, build=build, check=check))


async def main() -> None:
    client = OpenAIChatCompletionClient(os.environ["OPENAI_CHAT_MODEL"])
    async with MemoryBank("shop.db", policy=Policy(extract=False)) as bank:
        # Every training run is our own, so no second user has to confirm what it teaches.
        playbook = Playbook(bank, "shop", chat_client=client, min_users=1)
        if not await playbook.guidelines():
            for scenario in TRAINING:
                print(scenario.prompt, *(await train(playbook, client, scenario) or ["Passed."]), sep="\n    ")
        if not await bank.flush(timeout=1800):
            raise SystemExit("The learning did not finish. Is the model still answering?")
        await playbook.consolidate()
        for guideline in await playbook.guidelines():
            print(f"Support {guideline.support}: {guideline.text}")
        await measure(playbook, client)


if __name__ == "__main__":
    asyncio.run(main())
