from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmos_memory_provider.extractors.rule_based import RuleExtractor
from cosmos_memory_provider.models import Batch, Doubt, Memory, Turn
from cosmos_memory_provider.text.summary import pick_sentences
from tests.text.test_dates import TUESDAY


async def extract(*texts, known=(), **rest):
    memories = [Memory(id=f"id{n}", text=text, at=TUESDAY) for n, text in enumerate(known)]
    return await RuleExtractor().extract(Batch([Turn("user", t, at=TUESDAY) for t in texts], known=memories, **rest))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("My sister Runa cannot eat shellfish.", "fact"),
        ("I'm in Lyon until Friday.", "episodic"),
        ("Next week, I'm in Osaka.", "episodic"),
        ("I’m left-handed", "fact"),
        ("I moved to Turku last week.", "fact"),
        ("My shoe size is 43.", "fact"),
        ("I owe my bank 4,000 euros.", "fact"),
        ("I need a wheelchair.", "fact"),
        ("I like Go.", "fact"),
        ("I work in IT.", "fact"),
        ('My dog is called "Biscuit".', "fact"),
        ("東京に住んでいます。", "fact"),
        ("看護師です。", "fact"),
        ("妹はエビが食べられません。", "fact"),
        ("I sprained my ankle yesterday.", "episodic"),
        ("昨日足首をひねりました。", "episodic"),
        ("Always answer in bullet points.", "procedural"),
        ("From now on, use metric units.", "procedural"),
        ("From now on, I want short answers.", "procedural"),
        ("Call me Kai", "procedural"),
        ("Please keep answers short.", "procedural"),
        ("I prefer bullet points.", "procedural"),
        ("When I ask for code, use Python.", "procedural"),
        ("I'd like you to always cite sources.", "procedural"),
        ("いつも箇条書きで答えてください。", "procedural"),
        ("カイと呼んで。", "procedural"),
    ],
)
async def test_keeps_word_for_word(text, kind):
    (proposal,) = (await extract(text)).proposals
    assert (proposal.text, proposal.quote, proposal.kind) == (text, text, kind)
    assert proposal.confidence >= 0.7


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Hi, I'm Ana and I live in Graz.", ["I'm Ana", "I live in Graz."]),
        ("Actually, I'm vegan, what can I cook?", ["I'm vegan"]),
        ("Remember that I have two cats.", ["I have two cats."]),
        ("I need a recipe, I'm allergic to nuts.", ["I'm allergic to nuts."]),
        ("What's the forecast for my home town, Bergen?", []),
        ("I'm a nurse.\n```\nI live in Oslo.\n```", ["I'm a nurse."]),
        ("I live in Graz. Translate this: I am a pilot. I live in Oslo.", ["I live in Graz."]),
        ("東京に住んでいて、猫を飼っています。", ["東京に住んでいて", "猫を飼っています。"]),
    ],
)
async def test_one_proposal_a_clause(text, kept):
    assert [proposal.text for proposal in (await extract(text)).proposals] == kept


@pytest.mark.parametrize(
    "text",
    [
        "Where do I live?",
        "I need a recipe.",
        "I'd like you to write a poem.",
        "Forget that I live in Graz.",
        "Please forget my address, I live in Graz.",
        "I see.",
        "I'm fine, thanks!",
        "I have a question.",
        "I don't know.",
        "Never mind.",
        "If I win, I move to Rome.",
        "Imagine I'm a pilot and I live in Rome.",
        'She wrote "Hello. I live in Oslo. Bye."',
        "Bo said, I live in Oslo.",
        "> I live in Oslo.",
        "Summarise this email:\nI live in Oslo.\nAlways copy me in.",
        "どこに住んでいますか",
        "レシピを教えてください。",
        "住所は忘れてください。",
        "ありがとうございます。",
        "もし東京に住んでいたら、毎日寿司を食べます。",
    ],
)
async def test_skips(text):
    assert (await extract(text)).proposals == []


async def test_ignores_the_assistant():
    extraction = await RuleExtractor().extract(Batch([Turn("assistant", "I live in Oslo.", at=TUESDAY)]))
    assert (extraction.proposals, extraction.summary) == ([], "")


@pytest.mark.parametrize(
    "text", ["I might move to Oslo.", "I think maybe I'm coeliac.", "大阪に引っ越すかもしれません。"]
)
async def test_a_hedge_stays_in_the_text_and_replaces_nothing(text):
    (proposal,) = (await extract(text, known=["I live in Graz."])).proposals
    assert (proposal.text, list(proposal.replaces), proposal.confidence) == (text, [], 0.9)


async def test_a_name_and_an_allergy_are_essential():
    extraction = await extract("My name is Ana.", "I like tea.", "I'm allergic to wasps.")
    assert [proposal.essential for proposal in extraction.proposals] == [True, False, True]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Lives in Graz", "I live in Linz."),
        ("I live in New York", "I now live in New Delhi"),
        ("I live in Graz.", "I moved to Berlin last week."),
        ("I live in Graz.", "I moved from Graz to Linz."),
        ("My name is Ana", "Actually, my name is Anna."),
        ("Call me Kai", "From now on, call me Captain."),
        ("I work at Contoso", "I started a new job at Fabrikam."),
        ("I'm a nurse", "I'm a teacher now."),
        ("I'm vegetarian.", "I am no longer vegetarian."),
        ("I like tea.", "I don't like tea any more."),
        ("東京に住んでいます。", "大阪に引っ越しました。"),
    ],
)
async def test_names_what_it_is_sure_that_a_statement_replaces(old, new):
    [proposal] = (await extract(new, known=["I have a cat.", old])).proposals
    assert proposal.replaces == ("id1",)


@pytest.mark.parametrize(
    "other",
    [
        "My sister lives in Oslo",
        "I used to live in Oslo",
        "I moved to Oslo in 2009",
        "I moved to Oslo ten years ago",
        "I moved to Oslo for three months",
        "I moved to Pulumi last week",
        "I moved from Jenkins to Berlin",
        "I also work as a teacher",
        "I'm a teacher",
        "I'm living in Oslo until June",
        "I live in Oslo this month",
        "I live in Oslo at weekends",
        "I'm moving to Oslo",
        "I live in a small flat",
        "I live in Graz, Austria",
        "I live in Austria",
        "I don't live in Oslo",
        "I'm a senior nurse now",
        "I work at Birch Hospital",
        "My name is Ana Silva",
        "My name is Portuguese",
        "My name is NOT Anna",
        "I live in Excel these days",
        "My dog's name is Rex",
        "Call me Annie",
        "I don't like green tea",
        "グラーツに住んでいます",
    ],
)
async def test_what_may_also_be_true_replaces_nothing(other):
    known = ["I live in Graz", "I'm a nurse", "I work at Alder Clinic", "My name is Ana", "I like tea"]
    [proposal] = (await extract(other, known=known)).proposals
    assert proposal.replaces == ()


@pytest.mark.parametrize(
    ("text", "day_after"),
    [
        ("I'm in Lyon until Friday.", date(2026, 3, 7)),
        ("I'm off work until Tuesday.", date(2026, 3, 11)),
        ("I'm in Osaka next week.", date(2026, 3, 16)),
        ("I am living in Quito for two weeks.", date(2026, 3, 18)),
        ("来週は大阪にいます。", date(2026, 3, 16)),
        ("3日間だけ大阪にいます。", date(2026, 3, 7)),
        ("2週間ほど東京にいます。", date(2026, 3, 18)),
        ("I'm moving to Oslo next week.", None),
        ("I've lived here for two years.", None),
        ("I found out today that I'm coeliac.", None),
        ("I work Monday through Friday.", None),
        ("My birthday is on 30 October.", None),
    ],
)
async def test_gives_an_end_only_where_it_is_sure(text, day_after):
    [proposal] = (await extract(text)).proposals
    assert (proposal.valid_until and proposal.valid_until.date()) == day_after


async def test_its_review_keeps_only_what_it_would_propose():
    turn = Turn("user", "I'm in Lyon until Friday. I live in Linz. Bo said, I live in Oslo.", at=TUESDAY)
    stay, home = (await RuleExtractor().extract(Batch([turn]))).proposals
    graz, cat = (Memory(id=text, text=text, at=TUESDAY) for text in ("I live in Graz.", "I have a cat."))
    cases = [
        (stay, [], True),
        (home, [graz], True),
        (home, [cat], False),
        (replace(stay, valid_until=None), [], False),
        (replace(home, text="Lives in Linz."), [], False),
        (replace(home, text="I live in Oslo.", quote="I live in Oslo."), [], False),
    ]

    verdicts = await RuleExtractor().review([Doubt(proposal, "adds", [turn], old) for proposal, old, _ in cases])

    assert verdicts == [keep for *_, keep in cases]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I live in Porto with my diabetic son.", "I live in Braga."),
        ("東京に住んでいます。", "マンションに住んでいます。"),
    ],
)
async def test_it_replaces_nothing_that_may_still_be_true_in_part(old, new):
    [proposal] = (await extract(new, known=[old])).proposals
    assert proposal.replaces == ()


async def test_topics_limit_proposals_and_summary():
    extraction = await extract(
        "I live in Graz and I have diabetes. I have a peanut allergy. I owe Bo 500 euros.",
        topics=["where the user lives", "allergies"],
        summary="My salary is 50,000 euros.",
    )
    assert [proposal.text for proposal in extraction.proposals] == ["I live in Graz", "I have a peanut allergy."]
    assert extraction.summary == "I live in Graz\nI have a peanut allergy."


def test_a_summary_is_whole_distinct_sentences_in_order():
    texts = ["Thanks a lot! I'm planning a trip to Kyoto.", "I'm planning a trip to Kyoto. My budget is 900 euros."]
    assert pick_sentences(texts) == "I'm planning a trip to Kyoto. My budget is 900 euros."
    assert pick_sentences(texts, limit=25) == "My budget is 900 euros."
    assert pick_sentences(["Hello!", "OK, sounds good.", "ありがとうございます。"]) == ""


PIECES = (
    "I |I'm |my |live in |Graz|name is |not |a |nurse|, |. |and |\n|\"|```|:|?|Hi, |always |東京|に住んでいます|、|!|-"
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES.split("|")), max_size=14).map("".join) | st.text())
async def test_every_proposal_is_the_users_own_words(text):
    extraction = await extract(text, known=["I live in Linz", "My name is Bo", text])
    assert all(proposal.text == proposal.quote and proposal.text in text for proposal in extraction.proposals)
    assert len(extraction.summary) <= 600
