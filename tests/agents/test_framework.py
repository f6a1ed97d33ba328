"""What `agents/framework.py` takes for granted, held against the installed framework."""

import copy
import subprocess
import sys

import pytest
from agent_framework import (
    Agent,
    AgentLoopMiddleware,
    ContextProvider,
    FileCheckpointStorage,
    Message,
    chat_middleware,
)
from agent_framework.orchestrations import GroupChatBuilder, SequentialBuilder

from cosmos_memory_provider.agents import framework
from doubles.fakes import ScriptedClient, call

from .test_workflows import handoff, magentic, member


@pytest.fixture(autouse=True)
def tracked():
    framework.track_steps()


class Watcher(ContextProvider):
    """Notes what `look` makes of each run."""

    def __init__(self, look):
        super().__init__("watcher")
        self.look, self.seen = look, []

    async def before_run(self, *, agent, session, context, state):
        self.seen.append(self.look(framework.current_step.get(), context))


def test_the_framework_is_wrapped_once_and_not_before_a_provider_is_made(tmp_path):
    program = """
from agent_framework import Executor
original = Executor.execute
from cosmos_memory_provider import CosmosMemoryContextProvider, MemoryBank
assert Executor.execute is original
for _ in range(2):
    CosmosMemoryContextProvider(bank=MemoryBank("memory.db"))
    assert Executor.execute.__wrapped__ is original
"""
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False)

    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize(("minor", "warns"), [(0, False), (1, True)])
def test_a_later_release_than_was_tested_is_warned_of(monkeypatch, caplog, minor, warns):
    major, tested = framework.TESTED
    monkeypatch.setattr("agent_framework.__version__", f"{major}.{tested + minor}.7rc1")

    framework.warn_if_untested.__wrapped__()

    assert ("has not been tested" in caplog.text) == warns


async def test_only_the_first_executor_opens_and_no_step_outlives_its_workflow():
    watcher = Watcher(lambda step, _: step and (step.executor.id, step.opens, step.is_handoff, step.is_managed))
    desk = member("desk", [watcher], call("handoff_to_refunds"))

    await handoff(desk, member("refunds", [watcher])).build().run("hi")
    await desk.run("hi")

    assert watcher.seen == [("desk", True, True, False), ("refunds", False, True, False), None]
    assert not framework.is_hidden_handoff(desk)


async def test_a_handoffs_agent_can_be_told_without_its_step():
    workflow = handoff(member("desk", [Watcher(None)]), member("refunds", [])).build()

    assert framework.is_hidden_handoff(workflow.executors["desk"].agent)


@pytest.mark.parametrize("prompts", [None, {"desk": "Go on."}])
async def test_an_autonomous_turn_is_counted_and_its_prompt_known(prompts):
    watcher = Watcher(lambda step, context: (step.is_autonomous, step.wrote(context.input_messages[-1])))
    builder = handoff(member("desk", [watcher]), member("refunds", []))

    await builder.with_autonomous_mode(prompts=prompts, turn_limits={"desk": 1}).build().run("hi")

    assert watcher.seen == [(False, False), (True, True)]


async def test_a_sequences_nudge_is_known():
    watcher = Watcher(lambda step, context: [step.wrote(message) for message in context.input_messages])
    members = [member("a", []), member("b", [watcher])]

    await SequentialBuilder(participants=members, ensure_trailing_user_turn=True).build().run("hi")

    assert watcher.seen == [[False, False, True]]


async def test_managers_and_magentic_participants_are_managed():
    watcher = Watcher(lambda step, _: step.is_managed)
    chair = member("chair", [watcher], '{"terminate": true, "reason": "", "final_message": "Done."}')

    await magentic(member("a", [watcher]), [watcher]).run("hi")
    await GroupChatBuilder(participants=[member("a", [])], orchestrator_agent=chair).build().run("hi")

    assert watcher.seen == [True] * 7


async def test_a_handoffs_result_is_known():
    desk = member("desk", [], call("handoff_to_refunds"))

    await handoff(desk, member("refunds", [], call("handoff_to_desk"))).build().run("hi")

    contents = [content for message in desk.client.requests[-1] for content in message.contents]
    assert [content.type for content in contents if framework.is_handoff_result(content)] == ["function_result"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
async def test_the_runs_of_one_loop_share_a_token():
    watcher = Watcher(lambda _, context: framework.loop_of(context))
    agent = Agent(ScriptedClient(), context_providers=[watcher])
    loop = AgentLoopMiddleware(lambda **_: True, max_iterations=2)

    for middleware in ([loop], [loop], []):
        await agent.run("hi", middleware=middleware)

    first, again, second, _, outside = watcher.seen
    assert first is again and len({first, second, outside}) == 3 and outside is None


async def test_a_providers_message_names_its_source():
    watcher = Watcher(lambda _, context: context.extend_messages("watcher", [Message("user", ["note"])]))
    agent = Agent(ScriptedClient(), context_providers=[watcher])

    await agent.run("hi")

    assert list(map(framework.source_of, agent.client.requests[0])) == ["watcher", None]


async def test_a_claim_survives_copies_and_checkpoints_but_is_not_serialized(tmp_path):
    message, storage = Message("user", ["hi"]), FileCheckpointStorage(tmp_path)
    assert framework.claim(message, "ines")
    workflow = SequentialBuilder(participants=[member("a", [])], checkpoint_storage=storage).build()
    await workflow.run(message)
    watcher = Watcher(lambda _, context: framework.claim(context.input_messages[0], "ines"))
    restored = SequentialBuilder(participants=[member("a", [watcher])], checkpoint_storage=storage).build()
    first = min(await storage.list_checkpoints(workflow_name=workflow.name), key=lambda saved: saved.timestamp)

    await restored.run(checkpoint_id=first.checkpoint_id)

    assert watcher.seen == [False]
    assert not framework.claim(copy.deepcopy(message), "ines")
    assert "ines" not in repr(message.to_dict())


async def test_blanking_reaches_the_copies_that_a_workflows_agents_keep():
    message, inner = Message("user", ["note"]), member("a", [])
    workflow = SequentialBuilder(participants=[inner]).build()
    await workflow.run([message, Message("user", ["hi"])])

    framework.blank(message)

    await workflow.run("again")
    assert [sent.text for sent in inner.client.requests[-1] if sent.text] == ["hi", "OK.", "again"]


@pytest.mark.parametrize("owner", ["agent", "client"])
async def test_compaction_can_be_applied_early_and_only_once(owner):
    class Tokenizer:
        def count_tokens(self, text):
            counted.append(text)
            return 1

    async def strategy(messages):
        compacted.append([message.text for message in messages])
        return False

    @chat_middleware
    async def early(context, call_next):
        context.messages = [Message("user", ["note"]), *await framework.compact_early(context, context.messages)]
        assert counted
        await call_next()

    compacted, counted, agent = [], [], Agent(ScriptedClient(), middleware=[early])
    holder = agent if owner == "agent" else agent.client
    holder.compaction_strategy, holder.tokenizer = strategy, Tokenizer()

    await agent.run("hi")

    assert compacted == [["hi"]]
