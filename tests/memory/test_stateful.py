"""Random lives of several users, checked against a plain model: no leak, no resurrection and no loss."""

import random
from dataclasses import dataclass, field

import pytest

from cosmos_memory_provider import Policy, Turn

from ..talk import by_any_route

USERS = ["kai", "Kai", "kai#1"]
STEPS = 60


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
        self.open = lambda: open_bank(policy=Policy(batch_delay=self.random.choice([0, 3600])))
        self.banks = [self.open(), self.open()]
        self.lives = {user: Life() for user in USERS}
        self.deleted = set()

    @property
    def bank(self):
        return self.random.choice(self.banks)

    def name(self):
        return "Z" + "".join(self.random.choice("bdkmrv") + self.random.choice("aou") for _ in range(4))

    async def say(self, user, template):
        name = self.name()
        self.clock.advance(seconds=self.random.choice([0, 60]))
        turns = [Turn("user", template.format(name)), Turn("assistant", f"{name} sounds good.")]
        await self.bank.record(user, self.random.choice(["a", "b"]), turns)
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
        await self.check(user, life.hidden)

    async def correct(self, user, life):
        await self.learn(user, life)
        if life.homes:
            name = self.name()
            await self.bank.correct(user, (await self.memory(user, life.homes[-1])).id, f"I live in {name}.")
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
        banned = sorted(others | self.deleted | set(hidden))
        seen = await by_any_route(self.bank, f"Where do I live? {' '.join(banned[:25])}", user)
        assert [name for name in banned if name.lower() in seen] == []
        stored = self.backend.dump()
        assert [name for name in self.deleted if name.lower() in stored] == []


@pytest.mark.parametrize("seed", range(3))
async def test_no_leak_no_resurrection_and_no_loss(seed, open_bank, backend, clock):
    world = World(seed, open_bank, backend, clock)
    weights = {world.move: 5, world.adopt: 4, world.travel: 2, world.learn: 3, world.correct: 1, world.forget: 2}
    weights |= {world.forget_home: 1, world.erase: 1, world.wait: 1, world.restart: 1}

    for step in world.random.choices(list(weights), list(weights.values()), k=STEPS):
        user = world.random.choice(USERS)
        await step(user, world.lives[user])
        await world.check(user)
    for user, life in world.lives.items():
        await world.learn(user, life)
