"""One conversation, and the stand-in models that play it. The preview's environment imports this too."""

import asyncio
import json
import re
import sys
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from agent_framework import Agent, BaseChatClient, ChatMiddlewareLayer, ChatResponse, FunctionInvocationLayer, Message

USER = "ines"
COSMOS_SECONDS, EMBED_SECONDS, CHAT_SECONDS = 0.01, 0.05, 0.2
DIMENSIONS = 1536


class Fact(NamedTuple):
    """What a good model would learn from an exchange."""

    quote: str
    text: str
    kind: str = "fact"
    replaces: str | None = None


class Exchange(NamedTuple):
    user: str
    reply: str
    fact: Fact | None = None


CONVERSATION = [
    Exchange(
        "Hello! I live in Porto and I want to get my week in order. Where would you start?",
        "Start with what cannot move, such as work and appointments, then fit meals and exercise around it. Since you"
        " live in Porto, leave some slack for the hills and the rain.",
        Fact("I live in Porto", "Lives in Porto."),
    ),
    Exchange(
        "I work at Halden Freight, mostly from nine to six, and the evenings just vanish.",
        "Then protect two evenings first and plan nothing else on them. Cooking a double batch on Sunday frees another"
        " two, and a walk at lunch covers the exercise.",
        Fact("I work at Halden Freight", "Works at Halden Freight."),
    ),
    Exchange(
        "What could I cook in a big batch? I'm vegetarian.",
        "Lentil stew, chickpea curry and a tray of roasted vegetables all keep for four days. The stew and the curry"
        " freeze well too, so make twice what you need.",
        Fact("I'm vegetarian", "Is vegetarian."),
    ),
    Exchange(
        "The curry sounds good, but I'm allergic to cashews. What else makes it creamy?",
        "Coconut milk is the easiest swap. Yoghurt stirred in off the heat works as well, and so does blending a ladle"
        " of the chickpeas back into the pot.",
        Fact("I'm allergic to cashews", "Is allergic to cashews."),
    ),
    Exchange(
        "How long do dried chickpeas need to soak?",
        "Eight to twelve hours in plenty of cold water. If you forget, boil them for two minutes and leave them covered"
        " for an hour, then cook them as usual.",
    ),
    Exchange(
        "Always give me quantities in grams, please.",
        "Of course. For four portions use 250 g of dried chickpeas, 400 g of tinned tomatoes, 200 g of coconut milk and"
        " 150 g of onion.",
        Fact("Always give me quantities in grams", "Always give quantities in grams.", "procedural"),
    ),
    Exchange("Thanks!", "You're welcome. Shall we look at the exercise next?"),
    Exchange(
        "Yes. I run on Saturday mornings, about five kilometres. How do I get to ten?",
        "Add half a kilometre a week and keep the pace easy enough to talk. A second, shorter run in the middle of the"
        " week helps more than a harder one at the weekend.",
        Fact("I run on Saturday mornings", "Runs on Saturday mornings."),
    ),
    Exchange(
        "Is it better to stretch before or after?",
        "Before, warm up with brisk walking and some leg swings. Keep the long, still stretches for afterwards, when"
        " the muscles are warm.",
    ),
    Exchange(
        "My daughter Leonor wants to come along. Is that distance safe for a child of nine?",
        "Let her set the pace and stop when she likes. Two or three kilometres with walking breaks is plenty at that"
        " age, or she could cycle beside you for the rest.",
        Fact("My daughter Leonor wants to come along", "Has a daughter, Leonor."),
    ),
    Exchange("Great, thank you.", "Glad to help. Tell me how the first run together goes."),
    Exchange(
        "I should have said that I moved to Braga. Which offices need the new address?",
        "The tax office, your bank, your health centre and the school come first. Then the insurers, and set up mail"
        " forwarding for whatever you have missed.",
        Fact("I moved to Braga", "Lives in Braga.", replaces="Lives in Porto."),
    ),
    Exchange(
        "Can you draft a short note to the school about it?",
        "Dear office, we have a new home address, which you will find below. Please update your records and let me"
        " know whether you need any proof of residence. Kind regards.",
    ),
    Exchange(
        "I drive a Clio. Does the registration have to change as well?",
        "The address on the registration does, and there is usually a deadline for it. Tell the insurer on the same"
        " day, as the premium depends on where the car is parked.",
        Fact("I drive a Clio", "Drives a Clio."),
    ),
    Exchange(
        "What is a sensible way to split a monthly budget?",
        "A common split is half for needs, a little under a third for wants, and the rest for savings. Track one real"
        " month first, then adjust the shares to fit.",
    ),
    Exchange(
        "The numbers will be different, since I work at Brightwater Labs now. What should I check on the payslip?",
        "Check the gross pay against the contract, the tax rate, the social security deduction and any meal allowance."
        " First payslips often cover only part of a month.",
        Fact("I work at Brightwater Labs now", "Works at Brightwater Labs.", replaces="Works at Halden Freight."),
    ),
    Exchange(
        "How large should an emergency fund be?",
        "Three to six months of essential spending, kept somewhere you can reach within a day or two. Build the first"
        " month before you save for anything else.",
    ),
    Exchange("OK, that makes sense.", "Good. Is there anything else that you would like to plan?"),
    Exchange(
        "One correction for the meal plan: I'm vegan now. What replaces the yoghurt?",
        "Unsweetened soy yoghurt behaves most like it in a curry. Use 150 g, and stir it in at the very end so that it"
        " does not split.",
        Fact("I'm vegan now", "Is vegan.", replaces="Is vegetarian."),
    ),
    Exchange(
        "Perfect. Could you sum up the plan in three lines?",
        "Cook a double batch on Sunday. Run twice a week and add distance slowly. Send the change of address this week,"
        " and check the first payslip when it comes.",
    ),
]
THANKS = Exchange("Thanks!", "You're welcome.")
HALF_THANKS = [exchange for n in (0, 1, 2, 3, 5, 7, 11, 14, 15, 18) for exchange in (CONVERSATION[n], THANKS)]
FACTS = [exchange.fact for exchange in CONVERSATION if exchange.fact]


def tokens(text):
    """An estimate that needs no tokenizer: four characters to a token."""
    return len(text) // 4


def facts_in(text):
    return [fact for fact in FACTS if fact.quote in text]


def summary_of(text):
    """A stand-in for a summary, of about the length that a model would write."""
    said = [exchange.user for exchange in CONVERSATION if exchange.user in text and exchange.user.endswith("?")]
    return " ".join(["The user is planning their week.", *said[-3:]])


class Models:
    """The memory's embedder and chat model. They take a fixed time, and note what they were asked."""

    def __init__(self, *, dimensions=DIMENSIONS, embed_seconds=EMBED_SECONDS, chat_seconds=CHAT_SECONDS):
        self._embed_seconds, self._chat_seconds = embed_seconds, chat_seconds
        self._words = np.random.default_rng(0).standard_normal((2048, dimensions), np.float32)
        self.embeddings, self.chats = [], []

    async def embed(self, texts):
        began = time.monotonic()
        await asyncio.sleep(self._embed_seconds)
        self.embeddings.append({"began": began, "ended": time.monotonic(), "tokens": sum(map(tokens, texts))})
        return [self._vector(text) for text in texts]

    async def chat(self, prompt, response_format, answer):
        """`answer` as JSON. The schema counts as part of the prompt, since it is billed as one."""
        await asyncio.sleep(self._chat_seconds)
        text = json.dumps(answer)
        self.chats.append({"input": tokens("\n".join([*prompt, json.dumps(response_format)])), "output": tokens(text)})
        return text

    def _vector(self, text):
        rows = [zlib.crc32(word.encode()) % len(self._words) for word in re.findall(r"\w{3,}", text.lower())]
        vector = self._words[rows or [0]].sum(axis=0)
        return (vector / np.linalg.norm(vector)).tolist()


class Assistant(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """The agent's own model. It answers at once from the script, so a run's time is the memory's."""

    def __init__(self, script):
        super().__init__()
        self._replies = {exchange.user: exchange.reply for exchange in script}
        self.recalled_tokens = 0

    async def _inner_get_response(self, *, messages, stream, options, **kwargs):
        texts = [message.text for message in messages]
        said = {*self._replies, *self._replies.values()}
        self.recalled_tokens += sum(tokens(text) for text in texts if text not in said)
        reply = next(self._replies[text] for text in reversed(texts) if text in self._replies)
        return ChatResponse(messages=[Message("assistant", [reply])])


async def converse(provider, script, user, pause):
    """Hold the conversation through a real agent, awaiting `pause()` after each turn."""
    assistant = Assistant(script)
    agent = Agent(assistant, context_providers=[provider])
    session = agent.create_session()
    session.state["cosmos_memory"] = {"user_id": user}
    runs = []
    for exchange in script:
        began = time.monotonic()
        await agent.run(exchange.user, session=session)
        runs.append((began, time.monotonic()))
        await pause()
    return {"runs": runs, "recalled_tokens": assistant.recalled_tokens}


async def play(provider, script, *, user=USER, paced=False):
    """Hold the conversation and wait until it is learned. If `paced`, each turn is learned before the next."""
    played = await converse(provider, script, user, lambda: provider.flush(600) if paced else asyncio.sleep(0))
    await provider.flush(600)
    return played | {"ended": time.monotonic()}


def serve(open_provider, memories):
    """The body of a contestant's process: it reads a task from one file, and writes what happened to another."""

    async def perform(task):
        models = Models()
        async with open_provider(task["url"], task["key"], models) as provider:
            played = await play(provider, CONVERSATION, paced=task["paced"])
            learned = await memories(provider)
        return played | {"embeddings": models.embeddings, "chats": models.chats, "memories": learned}

    source, target = map(Path, sys.argv[1:])
    target.write_text(json.dumps(asyncio.run(perform(json.loads(source.read_text())))))
