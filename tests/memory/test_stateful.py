"""Random lives of several users, checked against a plain model: no leak, no resurrection and no loss."""

import random
import re
from dataclasses import dataclass, field, replace

import pytest
from agent_framework import Agent, Message, tool

from cosmos_memory_provider import (
    CosmosMemoryContextProvider,
    DurableHistoryProvider,
    Filter,
    GuidelineProvider,
    Playbook,
    Policy,
    Proposal,
    RuleExtractor,
    Space,
    Turn,
)
from doubles.fakes import ScriptedClient, ScriptedExtractor, call

from ..subjects.diary import ENDED, REPLACED, counts, use
from ..talk import as_current, by_any_route, session_of

USERS = ["kai", "Kai", "kai#1"]
STEPS = 60
PUBLIC = Filter(exclude_tags=["private"])
NAME = re.compile(r"Z[a-z]{8}")


class Filer(RuleExtractor):
    """Files a home, pet or trip under its list, whose other words hold its name. A pet is also a subject itself."""

    async def extract(self, batch):
        extraction, proposals, words = await super().extract(batch), [], {}
        for proposal in extraction.proposals:
            name = NAME.search(proposal.text)[0]
            subjects = ["Pets", name] if "cat" in proposal.text else ["Homes" if "live" in proposal.text else "Trips"]
            proposals.append(replace(proposal, subjects=subjects))
            words[subjects[0]] = [name, "sundries"]
        return replace(extraction, proposals=proposals, subjects=words)


@dataclass
class Life:
    """What one user has said. Every statement has a made-up name of its own, which makes it easy to trace."""

    homes: list[str] = field(default_factory=list)
    pets: set[str] = field(default_factory=set)
    trips: set[str] = field(default_factory=set)
    ended: set[str] = field(default_factory=set)

    @property
    def current(self):
        return {*self.homes[-1:], *self.pets, *self.trips}

    @property
    def hidden(self):
        return {*self.homes[:-1], *self.ended}


class World:
    def __init__(self, seed, open_bank, backend, clock):
        self.random, self.backend, self.clock = random.Random(seed), backend, clock
        self.open = lambda: open_bank(
            extractor=Filer(), policy=Policy(batch_delay=self.random.choice([0, 3600]), episodic_ttl=None, timeout=60)
        )
        self.banks = [self.open(), self.open()]
        self.lives = {user: Life() for user in USERS}
        self.deleted, self.private, self.names = set(), set(), []
        self.mistakes = set()
        self.plans = {user: [] for user in USERS}  # of the space that has the same name as the user

    @property
    def bank(self):
        return self.random.choice(self.banks)

    def name(self):
        self.names.append("Z" + "".join(self.random.choice("bdkmrv") + self.random.choice("aou") for _ in range(4)))
        return self.names[-1]

    async def say(self, user, template):
        name = self.name()
        self.clock.advance(seconds=self.random.choice([0, 60]))
        turns = [Turn("user", template.format(name)), Turn("assistant", f"{name} sounds good.")]
        tags = self.random.choice([[], [], ["private"]])
        self.private.update([name] if tags else [])
        await self.bank.record(user, self.random.choice(["a", "b"]), turns, tags=tags)
        return name

    async def move(self, user, life):
        life.homes.append(await self.say(user, "I live in {}."))

    async def adopt(self, user, life):
        life.pets.add(await self.say(user, "I have a cat called {}."))

    async def travel(self, user, life):
        life.trips.add(await self.say(user, "I'm in {} next week."))

    async def learn(self, user, life):
        for bank in self.banks:
            assert await bank.flush(20)
        for name in life.current:
            assert await self.memory(user, name)
        assert len(await self.bank.memories(user)) == len(life.current)
        private = self.private | set(life.homes if self.private.intersection(life.homes) else ())  # tags follow updates
        assert len(await self.bank.memories(user, where=PUBLIC)) == len(life.current - private)
        assert {NAME.search(memory.text)[0] for memory in await self.bank.memories(user, status="ended")} == life.ended
        await self.check(user, life.hidden)
        await self.check_subjects(user, life, private)

    async def check_subjects(self, user, life, private):
        """Each subject has just the memories that its reader may see, and marks those that are history."""
        where = self.random.choice([None, PUBLIC])
        unseen = private if where else set()
        filed = {"Homes": set(life.homes[-1:]), "Pets": life.pets, "Trips": life.trips | life.ended}
        filed |= {name: {name} for name in life.pets}
        expected = {subject: len(names - unseen) for subject, names in filed.items() if names - unseen}
        assert {name.title(): count for name, count in (await counts(self.bank, user, where)).items()} == expected
        stored = {record["name"].title() async for record in self.bank.export(user) if record["type"] == "subject"}
        assert stored == {subject for subject, names in filed.items() if names}
        for subject in ("Homes", "Pets", "Trips"):
            rows = (await use(self.bank, "list", {"subject": subject}, user=user, where=where)).splitlines()
            listed = {name[0]: row for row in rows if (name := NAME.search(row))}
            replaced = {name for name, row in listed.items() if REPLACED in row}
            assert listed.keys() - replaced == filed[subject] - unseen
            history = set(life.homes[:-1] if subject == "Homes" else ()) - self.mistakes
            assert replaced <= history - self.private if where else replaced == history
            assert {name for name, row in listed.items() if ENDED in row} == life.ended & listed.keys()

    async def rename(self, user, life):
        await self.learn(user, life)
        if life.pets:
            await self.bank.rename_subject(user, "Pets", passing := self.name())
            await self.bank.rename_subject(user, passing, "PETS")
            self.deleted.add(passing)

    async def forget_ended(self, user, life):
        await self.learn(user, life)
        for memory in await self.bank.memories(user, status="ended", limit=1):
            await self.bank.forget(user, memory.id)
            life.ended.remove(name := NAME.search(memory.text)[0])
            self.deleted.add(name)

    async def correct(self, user, life):
        await self.learn(user, life)
        if life.homes:
            name = self.name()
            await self.bank.correct(user, (await self.memory(user, life.homes[-1])).id, f"I live in {name}.")
            self.mistakes.add(life.homes[-1])
            life.homes.append(name)
            await self.check(user, life.hidden)

    async def forget(self, user, life):
        for name in sorted(life.pets):
            if memory := await self.memory(user, name):  # one that is still pending has no memory yet
                await self.bank.forget(user, memory.id)
                life.pets.remove(name)
                self.deleted.add(name)
                return

    async def forget_home(self, user, life):
        await self.learn(user, life)
        if life.homes:
            await self.bank.forget(user, (await self.memory(user, life.homes[-1])).id)
            self.deleted.update(life.homes)
            life.homes.clear()

    async def erase(self, user, life):
        await self.bank.erase(user)
        self.deleted |= life.current | life.hidden
        self.lives[user] = Life()

    async def merge(self, user, life):
        guest = self.random.choice([each for each in USERS if each != user])
        await self.bank.merge(guest, user)
        had, self.lives[guest] = self.lives[guest], Life()
        homes = sorted(life.homes + had.homes, key=self.names.index)
        self.lives[user] = Life(homes, life.pets | had.pets, life.trips | had.trips, life.ended | had.ended)
        await self.check(guest)

    async def set_plan(self, user, life):
        self.plans[user].append(name := self.name())
        await self.bank.remember(Space(user), f"Plan: {name}", key="plan")

    async def wait(self, user, life):
        self.clock.advance(days=30)
        for each in self.lives.values():
            each.ended, each.trips = each.ended | each.trips, set()

    async def restart(self, user, life):
        await self.banks.pop(0).close()
        self.banks.append(self.open())

    async def memory(self, user, name):
        return next((memory for memory in await self.bank.memories(user) if name in memory.text), None)

    async def check(self, user, hidden=()):
        others = {name for other, life in self.lives.items() if other != user for name in life.current | life.hidden}
        past = set(hidden) - self.mistakes
        banned = sorted(others | self.deleted | set(hidden) - past)
        seen = await by_any_route(self.bank, f"Where do I live? {' '.join(banned[:25])}", user)
        assert [name for name in (*banned, "sundries") if name.lower() in seen] == []
        seen = await as_current(self.bank, " ".join(["Where am I?", *sorted(past)]), user)
        assert [name for name in past if name.lower() in seen] == []
        plans = self.plans[user][-1:]
        unseen = sorted({*banned, *self.private, *(name for each in self.plans.values() for name in each)} - {*plans})
        query = f"What is the plan? {' '.join(sorted(self.private))}"
        block = (await self.bank.recall(user, query, where=PUBLIC, spaces=[Space(user)])).text
        assert [name for name in (*unseen, *plans) if name in block] == plans
        stored = self.backend.dump()
        assert [name for name in self.deleted if name.lower() in stored] == []


@pytest.mark.parametrize("seed", range(3))
async def test_no_leak_no_resurrection_and_no_loss(seed, open_bank, backend, clock):
    world = World(seed, open_bank, backend, clock)
    weights = {world.move: 5, world.adopt: 4, world.travel: 3, world.learn: 3, world.correct: 1, world.forget: 2}
    weights |= {world.forget_home: 1, world.erase: 1, world.wait: 2, world.restart: 1}
    weights |= {world.merge: 2, world.set_plan: 2, world.rename: 1, world.forget_ended: 2}

    for step in world.random.choices(list(weights), list(weights.values()), k=STEPS):
        user = world.random.choice(USERS)
        await step(user, world.lives[user])
        await world.check(user)
    for user, life in world.lives.items():
        await world.learn(user, life)
    for step in (world.travel, world.learn, world.wait, world.erase, world.learn):  # which few seeds would reach
        await step(user, world.lives[user])


# Statements that share words, names and patterns: what the user says, and how the assistant says it back.
ALIKE = [
    ("I like C++.", "So you like C++."),
    ("I like C#.", "So you like C#."),
    ("I like tea.", "So you like tea."),
    ("I like green tea from Uji.", "So you like green tea from Uji."),
    ("My doctor is Paul Smith.", "So your doctor is Paul Smith."),
    ("I owe Paul Smith 200 euros.", "So you owe Paul Smith 200 euros."),
    ("My daughter has asthma.", "So your daughter has asthma."),
    ("My daughter plays the cello.", "So your daughter plays the cello."),
    ("I use Python.", "So you use Python."),
    ("I teach Python at Alder College.", "So you teach Python at Alder College."),
    ("Tengo diabetes.", "Entiendo que tienes diabetes."),
    ("Mi madre tiene diabetes.", "Siento que tu madre tenga diabetes."),
    ("我住在杭州。", "你住在杭州啊。"),
    ("我妹妹在杭州工作。", "你妹妹在杭州工作啊。"),
    ("Я играю на гобое.", "Значит, вы играете на гобое."),
    ("मुझे आम पसंद है।", "तो आपको आम पसंद है।"),
    ("أعمل في مكتبة.", "إذن تعمل في مكتبة."),
]
# Exchanges that share their words too, and from which nothing is learned.
ASIDES = [
    ("My daughter.", "Good choice."),
    ("How do I isolate packages?", "Run `python -m venv .venv` first."),
    ("Translate: tea, doctor, cello, asthma, euros", "Here they come."),
    ("Who is Paul Smith?", "Paul Smith is a British designer."),
    ("Моя сестра играет на гобое?", "Не знаю."),
    ("杭州有什么好吃的？", "杭州的小笼包很有名。"),
]


@tool(approval_mode="always_require")
def note(text: str) -> str:
    """Take a note."""
    return "Done."


class Talker:
    """One user with every provider. Each exchange has a thread of its own, and stays whole until it is deleted."""

    def __init__(self, seed, bank):
        self.random, self.bank = random.Random(seed), bank
        self.unsaid = self.random.sample(ALIKE + ASIDES, len(ALIKE + ASIDES))
        self.kept, self.deleted, self.waiting = {}, [], []

    async def talk(self):
        said, reply = exchange = self.unsaid.pop()
        thread, pauses = f"t{len(self.unsaid)}", self.random.random() < 0.4
        providers = [
            DurableHistoryProvider(self.bank),
            CosmosMemoryContextProvider(bank=self.bank),
            GuidelineProvider(Playbook(self.bank, "clerk")),
        ]
        client = ScriptedClient(*[call("note", text=said)] * pauses, reply)
        agent, session = Agent(client, tools=[note], context_providers=providers), session_of("kai", thread)
        requests = (await agent.run(said, session=session)).user_input_requests
        self.kept[thread] = [said] if requests else list(exchange)
        self.waiting += [(agent, session, request) for request in requests]

    async def approve(self):
        while self.waiting:
            agent, session, request = self.waiting.pop()
            await agent.run(Message("user", [request.to_function_approval_response(True)]), session=session)

    async def delete(self):
        if not self.kept:
            return
        thread = self.random.choice(sorted(self.kept))
        said = self.kept.pop(thread)[0]
        items = [each["id"] for each in await self.records() if each.get("text") == said and each["type"] != "summary"]
        item = self.random.choice([None, *items])
        assert await (self.bank.forget("kai", item) if item else self.bank.forget_thread("kai", thread)) is not False
        self.deleted += [said, dict(ALIKE).get(said, said)]

    async def records(self):
        assert await self.bank.flush(20)
        return [each async for each in self.bank.export("kai")]

    async def check(self):
        records = await self.records()
        assert [text for text in self.deleted if text in str(records)] == []
        facts = {exchange[0] for exchange in self.kept.values()} & dict(ALIKE).keys()
        assert {each.text for each in await self.bank.memories("kai") if each.quote} == facts
        for thread, exchange in self.kept.items():
            for type in ("turn", "history", "trajectory")[: 1 + len(exchange)]:
                held = str([each for each in records if (each["type"], each.get("thread_id")) == (type, thread)])
                assert [text for text in exchange if text not in held] == [], type


@pytest.mark.parametrize("seed", [5])
async def test_everything_that_was_not_deleted_is_still_there(seed, open_bank):
    extractor = ScriptedExtractor(*(Proposal(said, quote=said) for said, _ in ALIKE))
    talker = Talker(seed, open_bank(extractor=extractor))

    while talker.unsaid:
        await talker.talk()
        if len(talker.unsaid) < 14:
            await talker.random.choice([talker.delete, talker.delete, talker.approve])()
            await talker.check()
    await talker.approve()
    await talker.check()
