import pytest

from cosmos_memory_provider.text.sentences import sentences

from ..talk import say, texts


@pytest.mark.parametrize(
    "expected",
    [
        ["No.", "That was last year."],
        ["I live at No. 5 Elm St.", "My dog is Rex."],
        ["I moved to the U.S.", "I'm happy here."],
        ["J. K. Rowling met Dr. Roy in St. Louis."],
        ["Use short words, e.g. I like tea."],
    ],
)
def test_a_full_stop_ends_a_sentence_unless_it_ends_an_abbreviation_within_one(expected):
    text = " ".join(expected)
    assert [text[start:end] for start, end in sentences(text)] == expected


async def test_a_correction_after_a_bare_no_is_learned(bank):
    await say(bank, "I take vitamin D. I live in Graz.")
    await say(bank, "No. I live in Cork.")
    assert sorted(await texts(bank)) == ["I live in Cork.", "I take vitamin D."]
