"""`cosmos-memory demo`."""

import argparse
from datetime import UTC, datetime, timedelta

from ..arguments import Commands, command
from ..conversation import Conversation, show
from ..opening import Services
from ..output import say

_WHERE = "Where do I live, and what is my name?"
_STEPS = (
    (
        "Ana introduces herself",
        "ana",
        "My name is Ana. I work as a data engineer. I live in Lisbon. I prefer answers in bullet points.",
    ),
    ("She comes back in a new session", "ana", "What do you know about me?"),
    ("In another, she has news", "ana", "I moved to Berlin last week."),
    ("In yet another, she asks where she lives", "ana", _WHERE),
    ("Ben, a second user, asks the same", "ben", _WHERE),
    ("Cy asks how something changed", "cy", "How has the Atlas budget changed?"),
    ("Cy asks for a count", "cy", "How many trips have I made?"),
)
_FILED = (  # days ago, subject, key, text
    (90, "Atlas budget", "atlas", "The Atlas budget is 200,000 euros."),
    (30, "Atlas budget", "atlas", "The Atlas budget is 150,000 euros."),
    (70, "Trips", None, "Flew to Oslo for a conference."),
    (45, "Trips", None, "Spent a weekend hiking in Wales."),
    (10, "Trips", None, "Took the night train to Vienna."),
)


def add_to(commands: Commands) -> None:
    command(commands, "demo", demo, store=False, json=False)


async def demo(args: argparse.Namespace, services: Services) -> int:
    """Watch an agent remember one user and not another. Needs no account, and leaves no memory behind."""
    services.use_temporary_store()
    went_well = True
    say("An agent with long-term memory. Every step is a new session, so memory is all that carries over.\n")
    store = "A SQLite file, deleted at the end. The embedding model is downloaded on first use."
    conversation = Conversation(services, store)
    async with conversation.bank as bank:
        say("\nBeforehand, the app files some memories of Cy's under subjects. A chat model does that as it learns.")
        for days, subject, key, text in _FILED:
            at = datetime.now(UTC) - timedelta(days=days)
            await bank.remember("cy", text, kind="fact" if key else "episodic", key=key, subjects=[subject], at=at)
            show("filed", f"{subject}: {text}")
        for number, (title, user_id, text) in enumerate(_STEPS, 1):
            say(f"\n{number}. {title}")
            show(user_id, text)
            conversation.new_session(user_id)
            went_well &= await conversation.tell(text)
        say("\nOn record at the end")
        for user_id in ("ana", "ben"):
            show(user_id, await conversation.described_memories(user_id) or "no memories")
    say("\nNow try your own words: cosmos-memory chat --user NAME")
    return 0 if went_well else 1
