"""What a deletion takes from a thread other than the one that said it. The cases are model-labelled."""

import pytest

from cosmos_memory_provider.text.restatements import Matcher, Redaction, signature

from .test_signatures import CASES, cases

# A memory, then texts that are taken whoever says them, only when the assistant does, or never.
OWN_CASES = """
I use Python
    always I use Python at work.
    always As I said, I mostly use Python.
    assistant You mentioned Python earlier.
    never Run python -m venv .venv to create one.
    never You can use Python for that.
    never If you use Python, install it with pip.
    never Use Python's venv module.
    never How do I use Python decorators?
    never My Python script crashes on start.
    never Check your Python version first.
    never Python was first released in 1991.
    never Popular choices are Python, Go and Rust.
    never In Python you write a loop with for.
    never Install Python.
    never First, update Python.
    assistant The language on file is Python.
    never Download Python first. Then open a terminal.
    never Python is great.
    assistant It's Python.
    assistant Probably Python, then.
I like C++
    always I really like C++.
    never I like C#.
    never I like C.
I like tea
    always I love tea.
    never I like green tea from Uji.
    never I like tea cakes.
    never Tea grows on hills.
My doctor is Paul Smith
    always Paul Smith is my doctor.
    never I owe Paul Smith 200 euros.
    never Paul Smith is a British fashion designer.
I live in Lisbon
    always i moved to lisbon last year
    always Since you live in Lisbon, take the tram.
    assistant How is Lisbon treating you?
    assistant That is close to your flat in Lisbon.
    assistant Lisbon.
    assistant Lisbon, Portugal. Anything else?
    assistant Sure! That would be Lisbon.
    assistant Ines lives in Lisbon with two cats.
    never Visit Lisbon!
    never Lisbon is the capital of Portugal.
    never My sister lives in Lisbon.
    never About 545,000 people live in Lisbon.
I am allergic to peanuts
    always Given your peanut allergy, skip the satay.
    assistant Yes, peanuts. Nothing else.
    never Peanut allergies are common in children.
    never Peanuts are legumes, and grow underground.
I have diabetes
    always With my diabetes I avoid sugar.
    assistant Sorry to hear about the diabetes.
    never Can someone with diabetes like me fast?
    never Insulin is the usual treatment for diabetes.
    assistant As someone with diabetes, you should avoid it.
    never People who have diabetes should check with a doctor.
    never If you have diabetes, ask a doctor.
My app listens on port 8080
    never Start it with `http-server -p 8080` and wait.
My wife is called Mara
    assistant Flowers would please Mara on Friday evening.
My locker code is 4417
    assistant The door opens with 4417 after six.
My birthday is 14 March 1988
    assistant Date of birth: 14 March 1988
    never The treaty was signed in March 1988.
My email is ines@example.org
    always send(to="ines@example.org")
Ich wohne in Köln
    assistant Da du in Köln wohnst, nimm die Bahn.
    never Köln liegt am Rhein und hat einen Dom.
私は東京に住んでいます
    always 東京在住です。
    assistant 東京です。
    assistant 東京にお住まいなら浅草がおすすめです。
    never 東京は日本の首都で、人口が多い都市です。
"""


def matcher(memory):
    return Matcher([Redaction(signature=signature(*(part.strip() for part in memory.split("|")[:2])))])


@pytest.mark.parametrize(("memory", "taken", "text"), list(cases(OWN_CASES)))
def test_restatements_go_and_shared_words_stay(memory, taken, text):
    found = bool(matcher(memory).spans(text, "user")), bool(matcher(memory).spans(text, "assistant"))
    assert found[1] == (taken != "never")
    assert found[0] == (taken == "always") or taken == "assistant"


@pytest.mark.parametrize(
    ("memory", "text", "taken"),
    [
        ("I live in Lisbon", "btw been living in Lisbon for years", True),
        ("I am allergic to peanuts", "severely allergic to peanuts, need a recipe", True),
        ("I am vegan", "went vegan in 2019, never looked back", True),
        ("I live in Lisbon", "Living in Lisbon is expensive.", False),
        ("I use Python", "Use Python to parse this file.", False),
    ],
)
def test_a_user_may_restate_it_without_a_subject(memory, text, taken):
    assert bool(matcher(memory).spans(text, "user")) == taken


def test_every_copy_that_hiding_finds_is_deleted_too():
    copies = [(memory, text) for memory, reach, text in cases(CASES) if reach == "copy"]
    assert [(memory, text) for memory, text in copies if not matcher(memory).spans(text, "user")] == []


def test_each_of_many_similar_statements_is_found():
    statements = [f"I keep {a}{a}x in the {b}{b}y" for a in "bcdfghjklmnp" for b in "bcdfghjklmnp"]
    many = Matcher([Redaction(signature=signature(each)) for each in statements])
    assert all(many.spans(f"As you know, {each} now.", "user") for each in statements)
