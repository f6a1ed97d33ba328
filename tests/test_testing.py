"""`cosmos_memory_provider.testing`, used as an app's own tests would use it."""

import pytest

from cosmos_memory_provider import Proposal
from cosmos_memory_provider.testing import FakeEmbedder, ScriptedExtractor

from .talk import handed, say, texts


async def test_a_script_learns_replaces_and_retracts(open_bank):
    extractor = ScriptedExtractor(
        Proposal("Is on the Pro plan.", quote="we're on the pro plan"),
        Proposal("Is on the Team plan.", quote="now on the team plan", replaces=["Is on the Pro plan."]),
        retractions={"pls forget my plan": "Is on the Team plan."},
    )
    bank = open_bank(embedder=FakeEmbedder(), extractor=extractor)

    for said, known in [
        ("hi, we're on the pro plan btw", ["Is on the Pro plan."]),
        ("we are now on the team plan", ["Is on the Team plan."]),
        ("pls forget my plan", []),
    ]:
        await say(bank, said)
        assert await texts(bank) == known
        assert ("Team plan" in await handed(bank, "which plan?")) == (known == ["Is on the Team plan."])
    assert extractor.batches[0].turns[0].text == "hi, we're on the pro plan btw"


@pytest.mark.parametrize(
    ("query", "near", "far"),
    [
        ("my INVOICE?", "Wants each invoice as a PDF.", "Keeps bees."),
        ("где мой велосипед", "Есть зелёный велосипед.", "Любит долгие походы в лес."),
        ("猫の名前", "猫を飼っている。", "毎朝走る。"),
    ],
)
async def test_texts_that_share_words_are_near(open_bank, query, near, far):
    bank = open_bank(embedder=FakeEmbedder(), extractor=ScriptedExtractor())
    for text in (near, far):
        await bank.remember("ines", text)

    assert (await bank.search("ines", query, mode="vector"))[0].text == near


def test_a_mistake_names_its_fix():
    with pytest.raises(TypeError, match="quote="):
        ScriptedExtractor("Likes tea.")
    with pytest.raises(ValueError, match="dimensions"):
        FakeEmbedder(0)
