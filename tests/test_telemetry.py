"""What an operator sees, read through the OpenTelemetry SDK's in-memory exporters."""

import asyncio

import pytest
from agent_framework import Agent, GeneratedEmbeddings
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from cosmos_memory_provider import (
    ChatExtractor,
    CosmosMemoryContextProvider,
    DurableHistoryProvider,
    GuidelineProvider,
    Playbook,
    Policy,
    Turn,
)
from doubles.fakes import ScriptedClient, ScriptedExtractor, WordEmbedder
from doubles.script import Models
from doubles.stand_ins import Extracting

from .marks import on_cosmos
from .talk import agent_on, say, session_of


class Exported:
    """Our spans since `reset`, and how far each of our metrics has moved."""

    def __init__(self):
        self.exporter, self.reader, self._before = InMemorySpanExporter(), InMemoryMetricReader(), {}

    def reset(self):
        self.exporter.clear()
        self._before = self._values()

    def spans(self, name=None):
        ours = (s for s in self.exporter.get_finished_spans() if s.instrumentation_scope.name.startswith("cosmos_mem"))
        return [span for span in ours if name in (None, span.name)]

    def moved(self, name, operation=None):
        now = self._values()
        keys = [key for key in now if key[0] == f"cosmos_memory.{name}" and operation in (None, *key[1:])]
        return sum(now[key] - self._before.get(key, 0) for key in keys)

    def _values(self):
        data = self.reader.get_metrics_data()
        return {
            (metric.name, *point.attributes.values()): getattr(point, "value", None) or getattr(point, "count", 0)
            for resource in (data.resource_metrics if data else ())
            for scope in resource.scope_metrics
            for metric in scope.metrics
            for point in metric.data.data_points
        }


@pytest.fixture(scope="session")
def sdk():
    """A process takes its providers only once, so this is the one module that sets them."""
    exported, tracers = Exported(), TracerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(exported.exporter))
    trace.set_tracer_provider(tracers)
    metrics.set_meter_provider(MeterProvider([exported.reader]))
    return exported


@pytest.fixture
def seen(sdk):
    sdk.reset()
    return sdk


@on_cosmos
async def test_spans_and_counters_carry_what_each_operation_used(open_bank, cosmos, seen):
    models = Models(dimensions=1, chat_seconds=0)
    bank = open_bank(extractor=ChatExtractor(Extracting(models)))
    await say(bank, "I drive a Clio.")
    seen.reset()
    before = cosmos.charge

    await agent_on(bank)[0].run("I live in Porto.", session=session_of("ines"))
    [recall], [record] = seen.spans("search_memory"), seen.spans("create_memory")
    in_hooks = [span.attributes["cosmos_memory.request_units"] for span in (recall, record)]
    assert min(in_hooks) > 0 and sum(in_hooks) == pytest.approx(cosmos.charge - before)
    assert record.attributes["cosmos_memory.requests"] == 1
    assert seen.moved("request_units", "search_memory") == pytest.approx(in_hooks[0])

    await bank.flush()
    [learning] = seen.spans("upsert_memory")
    used = {f"{way}_tokens": sum(chat[way] for chat in models.chats[-2:]) for way in ("input", "output")}
    for name, amount in (used | {"model_calls": 2, "learned_turns": 2}).items():
        assert learning.attributes[f"cosmos_memory.{name}"] == seen.moved(name, "upsert_memory") == amount
    assert learning.attributes["cosmos_memory.request_units"] > 0
    assert seen.moved("request_units") == pytest.approx(cosmos.charge - before)
    assert seen.moved("operation.duration") == 3


@on_cosmos
async def test_spans_that_are_open_together_keep_their_own_usage(bank, cosmos, seen):
    await say(bank, "Hello.")
    seen.reset()
    cosmos.delay = 0.01
    await asyncio.gather(*(bank.record("ines", f"t{n}", [Turn("user", "Hello.")]) for n in range(5)))
    assert [span.attributes["cosmos_memory.requests"] for span in seen.spans("create_memory")] == [1] * 5


async def test_nothing_exported_names_a_user_or_quotes_one(open_bank, seen):
    extractor = ScriptedExtractor()
    extractor.error = ValueError("could not read: I keep axolotls")
    bank = open_bank(extractor=extractor)
    await agent_on(bank)[0].run("I keep axolotls.", session=session_of("zuleika", "thread-quince"))
    await bank.flush()
    memory = await bank.remember("zuleika", "I keep axolotls.")
    await bank.search("zuleika", "axolotls")
    await bank.forget("zuleika", memory.id)

    assert {span.name for span in seen.spans()} == {"search_memory", "create_memory", "upsert_memory", "delete_memory"}
    assert any("error.type" in span.attributes for span in seen.spans("upsert_memory"))
    assert seen.moved("failed_turns") == 2
    exported = "".join([*(span.to_json() for span in seen.spans()), seen.reader.get_metrics_data().to_json()])
    assert not [word for word in ("axolotl", "zuleika", "quince", memory.id) if word in exported]


async def test_deletions_are_counted_when_they_take_effect(bank, seen):
    await say(bank, "I live in Porto.")
    [memory] = await bank.memories("ines")
    assert await bank.forget("ines", memory.id) and not await bank.forget("ines", memory.id)
    await bank.forget_thread("ines", "t1")
    await bank.erase("ines")
    assert (seen.moved("deletions"), len(seen.spans("delete_memory"))) == (3, 4)


async def test_the_backlog_lasts_until_turns_are_learned(open_bank, seen):
    extractor = ScriptedExtractor()
    extractor.gate.clear()
    bank = open_bank(extractor=extractor)
    await bank.record("ines", "t1", [Turn("user", "Hello."), Turn("assistant", "Hello!")])
    assert seen.moved("backlog") == 2
    flushing = asyncio.create_task(bank.flush())
    await extractor.called.wait()
    assert seen.moved("backlog") == 2
    extractor.gate.set()
    assert await flushing and seen.moved("backlog") == 0


@on_cosmos
async def test_a_run_is_degraded_once_however_much_fails(open_bank, cosmos, embedder, seen):
    bank = open_bank(policy=Policy(timeout=30))
    providers = [
        DurableHistoryProvider(bank),
        CosmosMemoryContextProvider(bank=bank),
        GuidelineProvider(Playbook(bank, "planner")),
    ]
    agent = Agent(ScriptedClient(), context_providers=providers)
    await agent.run("Where do I live?", session=session_of("ines"))
    assert seen.moved("degraded_runs") == 0

    embedder.error = RuntimeError("down")
    await agent.run("Where do I live?", session=session_of("ines"))
    assert seen.moved("degraded_runs") == 1

    cosmos.fail(403, times=None)
    await agent.run("Where do I live?", session=session_of("ines"))
    assert seen.moved("degraded_runs") == 2 and seen.moved("queued_writes") > 0

    cosmos.heal()
    embedder.error = None
    assert await bank.flush() and seen.moved("queued_writes") == 0


async def test_embedding_tokens_are_counted_if_the_embedder_reports_them(open_bank, seen):
    class Reporting(WordEmbedder):
        async def get_embeddings(self, values, *, options=None):
            return GeneratedEmbeddings(await super().get_embeddings(values), usage={"input_token_count": 7})

    await open_bank(embedder=Reporting()).search("ines", "Where do I live?")
    assert seen.moved("embedding_tokens") == 7 * seen.moved("embedding_calls") > 0


async def test_spans_follow_the_conventions_for_memory(bank, backend, seen):
    await bank.record("ines", "t1", [Turn("user", "I keep bees."), Turn("assistant", "Nice."), Turn("user", "Thanks!")])
    await bank.flush()
    await bank.search("ines", "bees")
    await bank.erase("ines")

    counts = {span.name: span.attributes.get("gen_ai.memory.record.count") for span in seen.spans()}
    assert (counts["create_memory"], counts["upsert_memory"]) == (3, 1)
    assert len({span.attributes["gen_ai.memory.store.id"] for span in seen.spans()}) == 1
    assert {span.kind.name for span in seen.spans()} == {"CLIENT" if backend.name == "cosmos" else "INTERNAL"}


async def test_a_recalls_span_names_its_audit_event(bank, seen):
    await bank.remember("ines", "Keeps bees")
    await agent_on(bank)[0].run("Hello", session=session_of("ines"))
    [span], [event] = seen.spans("search_memory"), [e for e in await bank.audit("ines") if e.action == "recall"]
    assert span.attributes["cosmos_memory.audit_event"] == event.id
