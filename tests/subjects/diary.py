"""A user who tells an agent things on given days, and an extractor that files them."""

import re
from datetime import UTC, datetime

from cosmos_memory_provider import Policy, Proposal
from doubles.fakes import ScriptedExtractor, call

from ..talk import agent_on, session_of

ENDED, REPLACED = "[that date has passed]", "[no longer true: replaced on"


def day(text):
    """A day of 2026, such as "03-02"."""
    return datetime.fromisoformat(f"2026-{text}T09:00").replace(tzinfo=UTC)


class Diary:
    """`words` are the subjects' other words. Other keywords make the policy."""

    def __init__(self, open_bank, clock, words=None, **policy):
        self.clock, self.extractor, self.threads = clock, ScriptedExtractor(subjects=words), 0
        self.bank = open_bank(extractor=self.extractor, policy=Policy(**{"timeout": 60, **policy}))

    async def tell(self, on, text, *subjects, said=None, user="ines", thread=None, reply="OK.", **fields):
        """Have an agent hear `said`, from which `text` is learned. Returns that memory."""
        self.clock.now, self.threads, said = day(on), self.threads + 1, said or text
        self.extractor.proposals = [Proposal(text, quote=said, subjects=subjects, **{"core": False, **fields})]
        await agent_on(self.bank, reply)[0].run(said, session=session_of(user, thread or f"t{self.threads}"))
        assert await self.bank.flush(20)
        memories = await self.bank.memories(user, status=None, limit=3, newest_first=True)
        return next((memory for memory in memories if memory.text == text), None)

    async def block(self, question, user="ines", **options):
        agent, client = agent_on(self.bank, read_only=True, **options)
        await agent.run(question, session=session_of(user))
        return client.block


async def use(bank, tool, arguments=None, *, user="ines", **options):
    """What an agent's tool returns. `options` are the provider's."""
    agent, client = agent_on(bank, call(f"memory_{tool}", **arguments or {}), tools=True, read_only=True, **options)
    await agent.run("Have a look.", session=session_of(user))
    return str(client.requests[-1][-1].contents[0].result)


async def pages(ask, **arguments):
    """Every page of a list. `ask` takes the arguments of `memory_list`."""
    found = [await ask(arguments)]
    while more := re.search(r'after="(\w+)"\.$', found[-1]):
        found.append(await ask(arguments | {"after": more[1]}))
    return found


def ids_in(*results):
    return re.findall(r"^id (\w+) ", "\n".join(results), re.MULTILINE)


async def counts(bank, owner="ines", where=None):
    return {subject.name: subject.count for subject in await bank.subjects(owner, where=where)}


async def load(bank, on, memories, user="ines"):
    """Store many memories quickly, from each one's text and subjects."""
    first = await bank.remember("template", "A template.", at=day(on))
    [template] = [record async for record in bank.export("template") if record["id"] == first.id]
    common = template | {"user_id": user, "uncompared": False, "explicit": False, "core": False}
    await bank.load(
        common | {"id": f"m0{number:021x}", "text": text, "quote": text, "subjects": subjects}
        for number, (text, subjects) in enumerate(memories)
    )
