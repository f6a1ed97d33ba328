"""A personal work assistant with all four kinds of memory. docs/guide/sessions.md says which is for what.

Set OPENAI_CHAT_MODEL (one that can call tools) and OPENAI_API_KEY, and OPENAI_BASE_URL for any other server. All is
kept in assistant.db, which needs OPENAI_EMBEDDING_MODEL or the extra `local`; or in Cosmos DB, with the settings that
`azd env get-values` prints. End each conversation with Ctrl-D.

    python samples/work_assistant.py ana monday     I'm Ana. I'm a product manager. I like bullet points. Quiz me.
    python samples/work_assistant.py ana monday     Go on with the quiz. ... Save a report of how I did.
    python samples/work_assistant.py ana tuesday    Who am I? Show me my report.
"""

import argparse
import asyncio
import os
import sys
from typing import Any

from agent_framework import Agent, FunctionTool, tool
from agent_framework.openai import OpenAIChatCompletionClient, OpenAIEmbeddingClient

from cosmos_memory_provider import (
    ArtifactProvider,
    ChatExtractor,
    CosmosMemoryContextProvider,
    DurableHistoryProvider,
    DurableSessionStore,
    MemoryBank,
)

INSTRUCTIONS = (
    "You are a personal work assistant. For a quiz, call quiz_question, ask it, and pass the user's answer to"
    " quiz_answer. Save reports with artifact_save."
)
QUIZ = [
    ("Which HTTP status code means Not Found?", "404"),
    ("Which git command uploads your commits?", "push"),
    ("What does the K in KPI stand for?", "key"),
]


def quiz_tools(state: dict[str, Any]) -> list[FunctionTool]:
    """Progress must be exact, so it is state, which code reads and writes, and not a memory."""

    def quiz_question() -> str:
        """The quiz's next question, or the score once it is over."""
        marks = state.get("quiz", [])
        if len(marks) < len(QUIZ):
            return f"Question {len(marks) + 1} of {len(QUIZ)}: {QUIZ[len(marks)][0]}"
        return f"The quiz is over. Score: {sum(marks)} of {len(QUIZ)}. Best so far: {state['user:best_score']}."

    def quiz_answer(answer: str) -> str:
        """Mark the user's answer to the current question."""
        marks = state.setdefault("quiz", [])  # no prefix: this session's
        if len(marks) == len(QUIZ):
            return quiz_question()
        expected = QUIZ[len(marks)][1]
        marks.append(expected in answer.lower())
        state["user:best_score"] = max(sum(marks), state.get("user:best_score", 0))  # in all this user's sessions
        return f"{'Right.' if marks[-1] else f'No, it is {expected}.'} {quiz_question()}"

    return [tool(quiz_question), tool(quiz_answer)]


def open_bank(extractor: ChatExtractor) -> MemoryBank:
    if os.environ.get("COSMOS_ENDPOINT"):
        return MemoryBank.from_env(extractor=extractor)
    model = os.environ.get("OPENAI_EMBEDDING_MODEL")
    return MemoryBank(
        "assistant.db", extractor=extractor, embedder=OpenAIEmbeddingClient(model=model) if model else None
    )


async def main(user_id: str, session_id: str) -> None:
    client = OpenAIChatCompletionClient(os.environ["OPENAI_CHAT_MODEL"])
    async with client, open_bank(ChatExtractor(client)) as bank:
        sessions = DurableSessionStore(bank, user_id)  # state
        session = await sessions.open(session_id)
        providers = [
            DurableHistoryProvider(bank, user_id=user_id, max_messages=40),  # this conversation
            CosmosMemoryContextProvider(bank=bank, user_id=user_id),  # who the user is, from all of them
            ArtifactProvider(bank, user_id=user_id),  # files
        ]
        agent = Agent(client, INSTRUCTIONS, tools=quiz_tools(session.state), context_providers=providers)
        while line := await asyncio.to_thread(sys.stdin.readline):
            if line.strip():
                response = await agent.run(line.strip(), session=session)
                await sessions.set(session_id, session)
                print(response.text, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("user_id")
    parser.add_argument("session_id")
    asyncio.run(main(**vars(parser.parse_args())))
