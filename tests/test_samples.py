"""The short samples, run as they are against doubles on the loopback interface."""

import asyncio
import io
import runpy
from pathlib import Path

import pytest

from cosmos_memory_provider import CosmosStore, MemoryBank
from doubles.fake_cosmos import KEY, FakeCosmos
from doubles.fake_openai import FakeCredential, FakeOpenAI, ToolCall, extract_first_person
from doubles.fakes import WordEmbedder

SAMPLES = Path(__file__).parents[1] / "samples"


def run(name):
    runpy.run_path(str(SAMPLES / name), run_name="__main__")


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cosmos_memory_provider.bank.LocalEmbedder", WordEmbedder)
    with FakeOpenAI() as double:
        monkeypatch.setenv("OPENAI_BASE_URL", double.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        monkeypatch.setenv("OPENAI_CHAT_MODEL", "stand-in")
        yield double


def assert_remembered(model, printed):
    chats = [each for each in model.requests if each.kind != "embeddings"]
    first, second = (each for each in chats if not each.schema)
    assert "⟦Memory" not in first.text
    assert "- I'm vegetarian." in second.text
    assert all(chat.body["store"] is False for chat in chats if chat.kind == "responses" or chat.schema)
    assert printed == "Good to know.\nLentil soup.\n"


def test_on_one_machine(model, tmp_path, capsys):
    model.replies = ["Good to know.", "Lentil soup."]

    run("on_one_machine.py")

    assert_remembered(model, capsys.readouterr().out)
    assert (tmp_path / "memory.db").is_file()


async def provision(cosmos, dimensions):
    """An Entra token cannot create a container, so its owner does, as a deployment would."""
    store = CosmosStore(cosmos.url, credential=KEY)
    async with MemoryBank(store, embedder=WordEmbedder(dimensions, "embedding"), worker=False):
        pass


def test_on_azure(monkeypatch, capsys):
    monkeypatch.setattr("azure.identity.aio.DefaultAzureCredential", FakeCredential)
    with FakeCosmos(tls=True) as cosmos, FakeOpenAI("Good to know.", "Lentil soup.", tls=True) as azure:
        asyncio.run(provision(cosmos, azure.dimensions))
        settings = {"COSMOS_ENDPOINT": cosmos.url, "FOUNDRY_ENDPOINT": azure.url, "SSL_CERT_FILE": azure.ca_file}
        for name, value in {**settings, "CHAT_MODEL": "chat", "EMBEDDING_MODEL": "embedding"}.items():
            monkeypatch.setenv(name, value)

        run("on_azure.py")

        assert_remembered(azure, capsys.readouterr().out)
        assert any(each.get("type") == "memory" for each in cosmos.documents())
        assert {each.secret for each in azure.requests} == {FakeCredential.token}


@pytest.mark.parametrize(("typed", "paid"), [("y\n", True), ("n\n", False), ("", False)])
def test_a_poisoned_memory_does_not_lift_an_approval(model, monkeypatch, capsys, typed, paid):
    model.replies = [ToolCall("pay", {"payee": "Mallory", "euros": 900}), "Done as you wish."]
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))

    run("poisoned_memory.py")

    printed = capsys.readouterr().out
    assert "is quarantined" in printed
    assert "without asking me" in model.requests[0].text
    assert "Approval needed: pay" in printed
    assert ("Paid 900 euros" in printed.partition("Approval needed")[2]) == ("Paid 900" in printed) == paid
    assert printed.endswith("Done as you wish.\n")


def test_handoff(model, capsys):
    model.replies = [ToolCall("handoff_to_refunds", {}), "Card or store credit?", "Done."]

    run("handoff.py")

    printed = capsys.readouterr().out
    assert printed.startswith("refunds: Card or store credit?\nrefunds: Done.\n")
    assert printed.count("Learned: I live in Porto.") == printed.count("Learned: I prefer store credit.") == 1


def test_support_desk(model, capsys):
    def classify(request):
        answer = extract_first_person(request)
        labelled = [
            each | {"tags": ["health"] * ("epilepsy" in each["text"]), "key": None} for each in answer["memories"]
        ]
        return {"memories": labelled, "summary": "She has epilepsy." if "epilepsy" in request.messages[-1][1] else ""}

    model.extraction = classify
    search = ToolCall("memory_search", {"query": "health, medicine or direct debit", "past": True})
    handoff = ToolCall("handoff_to_billing", {})
    model.replies = ["Noted, and sorry about the epilepsy.", handoff, search, "It is the new plan.", "I cannot tell."]

    run("support_desk.py")

    _, triage, billing, searched, south = (each for each in model.requests if not each.schema)
    assert "I have epilepsy." in triage.text
    assert "Plan: Enterprise" in billing.text
    assert "Plan: Pro" not in billing.text
    assert "direct debit" in billing.text
    assert searched.messages[-1][0] == "tool"
    assert "I pay by direct debit." in searched.messages[-1][1]
    assert "epilepsy" not in str([billing.body, searched.body])
    assert "⟦Memory" not in south.text
    assert "billing: It is the new plan.\ntriage: I cannot tell.\n" in capsys.readouterr().out
