"""Our provider on the script's stand-in models, and made-up pasts to give its users."""

import json
import random
from datetime import UTC, datetime, timedelta

from agent_framework import ChatResponse, Embedding, GeneratedEmbeddings, Message

from cosmos_memory_provider import ChatExtractor, CosmosMemoryContextProvider, MemoryBank, Policy

from .script import USER, facts_in, summary_of


class Embedder:
    def __init__(self, models):
        self._models, self.model, self.additional_properties = models, "stand-in", {}

    async def get_embeddings(self, values, *, options=None):
        vectors = await self._models.embed(values)
        return GeneratedEmbeddings([Embedding(vector=vector, model=self.model) for vector in vectors])


class Extracting:
    """A chat client that answers `ChatExtractor` as a good model would, from what its prompt shows."""

    def __init__(self, models):
        self._models = models

    async def get_response(self, messages, *, options):
        lines = [json.loads(line) for line in messages[-1].text.splitlines()]
        aliases = {line["known"]: line["id"] for line in lines if "known" in line}
        said = "\n".join(line["user"] for line in lines if "user" in line)
        memories = [
            fact._asdict()
            | {"confidence": 0.9, "valid_until": None, "risky": False}
            | {"replaces": [aliases.get(fact.replaces, fact.replaces)] if fact.replaces else []}
            for fact in facts_in(said)
        ]
        answer = {"memories": memories, "summary": summary_of(said)}
        if claims := [line for line in lines if "claim" in line]:
            answer = {"verdicts": [{"id": claim["id"], "keep": True} for claim in claims]}
        text = await self._models.chat([message.text for message in messages], options["response_format"], answer)
        used = self._models.chats[-1]
        usage = {"input_token_count": used["input"], "output_token_count": used["output"]}
        return ChatResponse(messages=[Message("assistant", [text])], usage_details=usage)


def provider_on(store, models, **policy):
    extractor = ChatExtractor(Extracting(models))
    bank = MemoryBank(store, embedder=Embedder(models), extractor=extractor, policy=Policy(**policy))
    return CosmosMemoryContextProvider(bank=bank)


_PEOPLE = ("cousin", "neighbour", "colleague", "friend", "aunt", "dentist", "tutor", "landlord")
_SYLLABLES = ("ba", "del", "fi", "gor", "ha", "jun", "ka", "lo", "mir", "no", "pe", "ras", "su", "tan", "vi", "zo")
_DOES = ("collects", "repairs", "paints", "sells", "photographs", "writes about", "borrows", "works with")
_THINGS = ("clocks", "maps", "bicycles", "teapots", "kites", "radios", "stamps", "boats", "quilts", "lamps", "drums")


def past(*, memories, turns=0, subjects=0, user=USER):
    """Records for `MemoryBank.load`: memories, and turns that are already learned, in threads of 20."""
    rng, start = random.Random(0), datetime.now(UTC) - timedelta(days=30)

    def sentence():
        name = "".join(rng.choices(_SYLLABLES, k=3)).title()
        return f"{rng.choice(_PEOPLE)} {name} {rng.choice(_DOES)} {rng.choice(_THINGS)}."

    def record(kind, n, **fields):
        at = (start + timedelta(minutes=n)).isoformat()
        return {"format": 1, "user_id": user, "type": kind, "state": "ready", "at": at, **fields}

    for n in range(memories):
        text = sentence()
        filed = (
            {"subjects": [f"{_THINGS[n % subjects % len(_THINGS)]} {n % subjects}"], "core": False} if subjects else {}
        )
        yield record("memory", n, id=f"m0{n:06}", text=f"Their {text}", quote=f"My {text}", confidence=0.9, **filed)
    for n in range(turns):
        role, whose = (("user", "My"), ("assistant", "Your"))[n % 2]
        text = " ".join(f"{whose} {sentence()}" for _ in range(3))
        place = {"thread_id": f"old-{n // 20}", "position": n % 20}
        yield record("turn", n, id=f"t{n:06}", turn=f"t{n:06}", role=role, text=text, **place)
