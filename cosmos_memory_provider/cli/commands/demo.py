"""`cosmos-memory demo`."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from ..arguments import Commands, command
from ..conversation import KEY, POLICY, Conversation, describe_memory, show, show_models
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
)


def add_to(commands: Commands) -> None:
    command(commands, "demo", demo, store=False, json=False)


async def demo(args: argparse.Namespace) -> int:
    """Watch an agent remember one user and not another. Needs no account, and leaves no memory behind."""
    with TemporaryDirectory(prefix="cosmos-memory-demo-", ignore_cleanup_errors=True) as folder:
        async with Services(argparse.Namespace(store=str(Path(folder, "memory.db")))) as services:
            client = services.chat_client()
            say("An agent with long-term memory. Every step is a new session, so memory is all that carries over.\n")
            show("store", "A SQLite file, deleted at the end. The embedding model is downloaded on first use.")
            show_models(client)
            show("key", KEY)
            went_well = True
            async with services.bank(create=True, learns=True, policy=POLICY) as bank:
                for number, (title, user_id, text) in enumerate(_STEPS, 1):
                    say(f"\n{number}. {title}")
                    show(user_id, text)
                    went_well &= await Conversation(bank, client, user_id).tell(text)
                say("\nOn record at the end")
                for user_id in ("ana", "ben"):
                    memories = await bank.memories(user_id, status=None)
                    show(user_id, "\n".join(map(describe_memory, memories)) or "no memories")
    say("\nNow try your own words: cosmos-memory chat --user NAME")
    return 0 if went_well else 1
