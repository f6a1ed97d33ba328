"""A scripted model that reviews runs, and short ways to hold a run."""

import asyncio
import json

from agent_framework import Agent, Content, Message

from cosmos_memory_provider import GuidelineProvider
from doubles.fakes import ScriptedClient, call

from ..talk import exported, session_of

ADVICE = "Pass the date to book_table in ISO format."
TASK = "Book a table for a given date"


class Reviewer(ScriptedClient):
    """Draws `lessons` (a list, or a function of the run) from every run, and takes every pair for `same` or not.

    It finds a text personal if it holds one of the words in `personal`. With None, it gives no verdicts.
    Set `error` to make it fail, or clear `gate` to make it hang.
    """

    def __init__(self, *lessons, task=TASK, same=True, personal=()):
        super().__init__()
        self.lessons, self.task, self.same = list(lessons), task, same
        self.personal, self.checked = personal, []
        self.runs, self.pairs, self.error = [], [], None
        self.gate, self.called = asyncio.Event(), asyncio.Event()
        self.gate.set()

    def _inner_get_response(self, *, messages, stream, options, **kwargs):
        answers = {"guidelines": self._review, "same_guidelines": self._compare, "personal_wordings": self._check}
        self.replies = [answers[options["response_format"]["json_schema"]["name"]]]
        return super()._inner_get_response(messages=messages, stream=stream, options=options, **kwargs)

    async def _review(self, messages):
        self.runs.append(messages[-1].text)
        lessons = self.lessons(messages[-1].text) if callable(self.lessons) else self.lessons
        self.called.set()
        await self.gate.wait()
        answer = {"task": self.task, "guidelines": [{"advice": text, "kind": "mistake"} for text in lessons]}
        return self.error or json.dumps(answer)

    def _check(self, messages):
        texts = [row.partition(". ")[2] for row in messages[-1].text.splitlines()]
        self.checked += texts
        if self.personal is None:
            return "I cannot say."
        found = [any(word in text for word in self.personal) for text in texts]
        return json.dumps({"verdicts": [{"line": n, "personal": verdict} for n, verdict in enumerate(found, 1)]})

    def _compare(self, messages):
        self.pairs += messages[-1].text.splitlines()
        return json.dumps({"same": list(range(-1, 20))} if self.same is True else self.same or {"same": []})


def book_table(date: str) -> str:
    """Book a table."""
    if not date[0].isdigit():
        raise ValueError("date must be in ISO format")
    return "Booked."


def booking():
    """The replies of a model that gets the date wrong, and then right."""
    return [call("book_table", date="Friday"), call("book_table", date="2026-03-06"), "It is booked."]


def messages_of(task="Book a table for Friday.", tool="book_table", arguments=None, result="Booked.", error=None):
    return [
        task,
        Message("assistant", [Content.from_function_call(call_id="1", name=tool, arguments=arguments or {})]),
        Message("tool", [Content.from_function_result(call_id="1", result=result, exception=error)]),
    ]


async def teach(bank, playbook, *users, **options):
    """Hand over one run for each of `users`, and learn it."""
    for user in users:
        await playbook.learn(user, messages_of(), **options)
    assert await bank.flush(10)


def agent_with(playbook, *replies, client=None, tools=(book_table,), **options):
    client, provider = client or ScriptedClient(*replies), GuidelineProvider(playbook, **options)
    return Agent(client, tools=list(tools), context_providers=[provider]), client, provider


def lines(request):
    """The guidelines in one request to a model."""
    blocks = (message.text for message in request if message.text.startswith("⟦Guidelines"))
    return [line.removeprefix("- ") for block in blocks for line in block.splitlines()[1:-1]]


async def handed(playbook, task="Book a table for a date.", user="zoe", **options):
    agent, client, _ = agent_with(playbook, read_only=True, **options)
    await agent.run(task, session=session_of(user))
    return lines(client.requests[0])


async def supports(playbook):
    return {each.text: each.support for each in await playbook.guidelines()}


async def trajectories(bank, user="ines"):
    return await exported(bank, "trajectory", user)
