"""The Functions app, fed from the double's change feed. The Functions host itself is not here."""

import asyncio
import json
import logging
import runpy
from datetime import timedelta

import azure.functions as func
import pytest
from azure.cosmos.aio import CosmosClient

from cosmos_memory_provider import ConfigurationError, MemoryBank, Playbook, Policy, StoreError, Turn
from doubles.fake_cosmos import KEY
from doubles.fake_openai import FakeOpenAI

from ..talk import texts
from .tools import ROOT


class Host:
    """Loads the app, and hands it the change feed as the trigger would."""

    def __init__(self, container):
        self.container, self.position = container, {"start_time": "Beginning"}
        self.module = runpy.run_path(str(ROOT / "functions" / "function_app.py"))
        self.functions = {each.get_function_name(): each for each in self.module["app"].get_functions()}

    async def changes(self):
        documents = [each async for each in self.container.query_items_change_feed(**self.position)]
        self.position = {"continuation": self.container.client_connection.last_response_headers["etag"]}
        return documents

    async def deliver(self, documents):
        await self.functions["learn"].get_user_function()(func.DocumentList(map(func.Document.from_dict, documents)))

    async def tick(self):
        await self.functions["sweep"].get_user_function()(None)


@pytest.fixture
def models(cosmos, monkeypatch):
    with FakeOpenAI() as double:
        settings = {"COSMOS_ENDPOINT": cosmos.url, "COSMOS_KEY": KEY, "FOUNDRY_ENDPOINT": double.url}
        settings |= {"FOUNDRY_API_KEY": "key", "CHAT_MODEL": "chat", "EMBEDDING_MODEL": "embedding"}
        for name, value in (settings | {"EMBEDDING_DIMENSIONS": "64"}).items():
            monkeypatch.setenv(name, value)
        yield double


@pytest.fixture
async def open_app(models):
    banks = []

    def make(**options):
        banks.append(MemoryBank.from_env(worker=False, **options))
        return banks[-1]

    yield make
    for bank in banks:
        await bank.close()


@pytest.fixture
async def app(open_app):
    return await open_app().__aenter__()


@pytest.fixture
async def host(cosmos, app):
    async with CosmosClient(cosmos.url, KEY) as client:
        host = Host(client.get_database_client("ai_memory").get_container_client("memory"))
        yield host
        cosmos.heal()
        await host.module["worker"]().aclose()


async def tell(bank, text, user="ines"):
    await bank.record(user, "t1", [Turn("user", text), Turn("assistant", "OK.")])


def calls(models):
    """Chat requests, other than reviews."""
    return sum(request.kind == "chat" and request.schema != "review" for request in models.requests)


async def test_one_delivery_serves_every_namespace_with_one_call_for_each_user(host, app, open_app, models):
    other = open_app(namespace="other")
    await tell(app, "I keep bees.")
    await tell(app, "I play the oboe.")
    await tell(other, "I row on Sundays.")
    assert await texts(app) == []

    await host.deliver(await host.changes())

    assert sorted(await texts(app)) == ["I keep bees.", "I play the oboe."]
    assert await texts(other) == ["I row on Sundays."]
    assert calls(models) == 2


async def test_its_own_writes_come_back_and_cost_nothing(host, app, cosmos, models):
    await tell(app, "I keep bees.")
    await host.deliver(await host.changes())
    echo = await host.changes()
    cosmos.requests.clear()
    models.requests.clear()

    await host.deliver([*echo, {"id": "not ours"}, {"id": "nor this", "type": "turn", "state": "pending"}])

    assert {"head", "turn", "memory"} <= {each["type"] for each in echo}
    assert (cosmos.requests, models.requests) == ([], [])
    assert await host.changes() == []


async def test_a_repeated_delivery_learns_once_and_writes_nothing(host, app, models):
    await tell(app, "I keep bees.")
    delivery = await host.changes()
    models.delay = 0.05
    await asyncio.gather(host.deliver(delivery), host.deliver(delivery), return_exceptions=True)
    await host.changes()

    await host.deliver(delivery * 2)

    assert await host.changes() == []
    assert (await texts(app), calls(models)) == (["I keep bees."], 1)


async def test_deliveries_out_of_order_end_at_the_later_statement(host, app, models):
    homes = [
        {"quote": text, "text": text, "replaces": ["I live in Graz."]}
        for text in ("I live in Graz.", "I live in Porto.")
    ]
    models.extraction = {"memories": homes}
    await tell(app, "I live in Graz.")
    first = await host.changes()
    await tell(app, "I live in Porto.")
    second = await host.changes()

    await host.deliver(reversed(second))
    await host.deliver(first)

    assert await texts(app) == ["I live in Porto."]


async def test_a_late_delivery_brings_back_nothing_that_was_erased(host, app, cosmos, models):
    await tell(app, "I keep bees.")
    delivery = await host.changes()
    await app.erase("ines")

    await host.deliver(delivery)

    assert "bees" not in json.dumps(cosmos.documents())
    assert calls(models) == 0


@pytest.mark.parametrize("second_try", ["retry", "timer"])
async def test_a_failed_delivery_raises_spares_other_users_and_loses_nothing(host, app, models, second_try):
    await tell(app, "I keep bees.")
    await tell(app, "I row on Sundays.", user="ben")
    delivery = await host.changes()
    models.fail(429, times=None, on=lambda request: request.kind == "chat" and "keep bees" in request.text)

    with pytest.raises(RuntimeError, match="1 of 2"):
        await host.deliver(delivery)
    assert await texts(app, "ben") == ["I row on Sundays."]
    made = calls(models)
    await host.deliver(await host.changes())
    assert calls(models) == made, "what the failure wrote must not set off another try"

    models.heal()
    await (host.deliver(delivery) if second_try == "retry" else host.tick())
    assert await texts(app) == ["I keep bees."]


async def test_it_outlives_a_store_that_is_down_at_its_start(host, app, cosmos):
    await tell(app, "I keep bees.")
    delivery = await host.changes()
    cosmos.fail(403, times=None)
    with pytest.raises(StoreError):
        await host.deliver(delivery)

    cosmos.heal()
    await host.deliver(delivery)

    assert await texts(app) == ["I keep bees."]


async def test_the_feed_falls_quiet_while_the_embedder_is_down(host, app, models):
    await tell(app, "I keep bees.")
    models.fail(400, times=None, on="embeddings")
    for _ in range(2):
        with pytest.raises(RuntimeError):
            await host.deliver(await host.changes())
    assert await host.changes() == []

    models.heal()
    await host.tick()

    assert "I keep bees." in [hit.text for hit in await app.search("ines", "bees", mode="vector")]
    assert calls(models) == 1


async def test_each_app_s_policy_is_kept(host, open_app, models):
    brief = open_app(namespace="brief", policy=Policy(fact_ttl=timedelta(days=7)))
    plain = open_app(namespace="plain", policy=Policy(extract=False))
    await tell(brief, "I keep bees.")
    await tell(plain, "I row on Sundays.")

    await host.deliver(await host.changes())

    [memory] = await brief.memories("ines")
    assert memory.expires_at - memory.at == timedelta(days=7)
    assert (await texts(plain), calls(models)) == ([], 1)


async def test_the_timer_learns_guidelines_and_a_failure_at_one_does_not_feed_itself(host, app, models):
    playbook = Playbook(app, "billing")
    await playbook.learn("ines", ["Refund the order."], success=False, feedback="It was refunded twice.")
    advice = "Look up earlier refunds before issuing a refund."
    models.reply = {"task": "Refund an order.", "guidelines": [{"advice": advice, "kind": "mistake"}]}
    models.fail(429, times=None, on="chat")
    await host.tick()
    made = calls(models)
    await host.deliver(await host.changes())
    assert calls(models) == made > 0

    models.heal()
    await host.tick()

    assert [each.text for each in await playbook.guidelines()] == [advice]


async def test_a_learned_run_is_kept_only_as_long_as_its_app_allows(host, open_app, cosmos):
    app = open_app(policy=Policy(turn_ttl=timedelta(days=1)))
    await Playbook(app, "billing").learn("ines", ["Refund the order."])

    await host.tick()

    [run] = [each for each in cosmos.documents() if each["type"] == "trajectory"]
    assert 0 < run["ttl"] <= timedelta(days=1).total_seconds()


async def test_a_missing_setting_is_named(host, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("CHAT_MODEL")
        with pytest.raises(ConfigurationError, match="CHAT_MODEL"):
            await host.tick()


async def test_the_trigger_names_only_what_the_templates_provide(host):
    learn = host.functions["learn"]
    trigger = learn.get_trigger().get_dict_repr()
    main, cosmos, worker = (
        (ROOT / "infra" / f"{name}.bicep").read_text() for name in ("main", "modules/cosmos", "modules/worker")
    )

    assert f"{trigger['connection']}__accountEndpoint:" in worker
    assert all(f"  {trigger[each].strip('%')}: " in main for each in ("databaseName", "containerName"))
    assert f"id: '{trigger['leaseContainerName']}'" in cosmos
    assert not trigger.get("createLeaseContainerIfNotExists")
    assert int(learn.get_settings_dict("retry_policy")["max_retry_count"]) > 0


async def test_the_sdks_log_no_line_for_each_request(app, host, models, caplog):
    await tell(app, "I keep bees.")
    caplog.set_level(logging.INFO)

    await host.tick()

    assert calls(models) and not [record.name for record in caplog.records if record.name.startswith(("http", "azure"))]
