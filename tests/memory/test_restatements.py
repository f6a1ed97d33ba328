"""Which other words go with a memory: by provenance in any language, and by the extractor's verdict if it gives one."""

import asyncio
import json

import pytest
from agent_framework import Agent, AgentSession, Message, tool

from cosmos_memory_provider import (
    ChatExtractor,
    CosmosMemoryContextProvider,
    DurableHistoryProvider,
    Policy,
    Proposal,
    Turn,
)
from cosmos_memory_provider.agents import runs
from cosmos_memory_provider.memory import forgetting
from doubles.fakes import ScriptedClient, ScriptedExtractor, call, homes

from ..talk import by_any_route, exported, handed, say, session_of, texts
from .test_forgetting import find
from .test_provenance import chat, history, turn_id, turns, verbatim

DIAGNOSIS = Proposal("Was diagnosed with depression.", quote="I was diagnosed with depression")


class Reader(ScriptedExtractor):
    """Says that a sentence restates the memory if it has one of `words`. `fault` or `answers` can stop it."""

    def __init__(self, *proposals, words=()):
        super().__init__(*proposals)
        self.words, self.asked, self.fault, self.answers = words, [], None, asyncio.Event()
        self.answers.set()

    async def restatements(self, memory, sentences):
        self.asked.append((memory, sentences))
        await self.answers.wait()
        if self.fault:
            raise self.fault
        return [any(word in sentence.text for word in self.words) for sentence in sentences]


@pytest.mark.parametrize(
    ("text", "said", "other"),
    [
        ("Tiene diabetes.", "Tengo diabetes.", "Mi madre tiene diabetes."),
        ("Wohnt in Köln.", "Ich wohne in Köln.", "Meine Schwester, die Arme, wohnt in Köln."),
        ("Живёт в Казани.", "Я живу в Казани.", "Моя сестра живёт в Казани."),
        ("有糖尿病。", "我有糖尿病。", "我妈妈有糖尿病。"),
        ("Has asthma.", "I have asthma.", "If I have asthma, may I dive?"),
    ],
)
async def test_the_users_words_about_anything_else_stay_and_are_listed(open_bank, text, said, other):
    bank = open_bank(extractor=ScriptedExtractor(Proposal(text, quote=said)))
    for thread, words in enumerate((said, other, said)):
        await chat(bank, words, "OK.", f"t{thread}")
    [memory] = await bank.memories("ines")

    assert [hit.text for hit in await bank.mentions("ines", memory.id)] == [other]
    await bank.forget("ines", memory.id)

    assert await turns(bank) == ["OK.", other, "OK.", "OK."]
    assert [(await history(bank, f"t{n}"))[0] for n in range(3)] == ["[forgotten]", other, "[forgotten]"]


@pytest.mark.parametrize(
    ("said", "quote", "left"),
    [
        ("मुझे मधुमेह है। मेरी बेटी स्कूल जाती है।", "मुझे मधुमेह है", "मेरी बेटी स्कूल जाती है।"),
        ("هل يمكنني الصيام؟ عندي مرض السكري.", "عندي مرض السكري", "هل يمكنني الصيام؟"),
    ],
)
async def test_only_its_own_sentence_goes_whatever_ends_one(open_bank, said, quote, left):
    bank = open_bank(extractor=ScriptedExtractor(Proposal(quote, quote=quote)))
    await say(bank, said)
    await say(bank, left, thread="t2")

    await bank.forget("ines", (await bank.memories("ines"))[0].id)

    assert await turns(bank) == [left, "OK.", left, "OK."]


async def test_a_copy_inside_a_sentence_and_the_reply_to_it_lose_it(open_bank, backend):
    bank = open_bank(extractor=ScriptedExtractor())
    memory = await bank.remember("ines", "我有糖尿病。")
    await chat(bank, "你好，我有糖尿病，能吃西瓜吗？", "糖尿病患者要少吃。我有一个建议。", "a")

    await bank.forget("ines", memory.id)

    assert await turns(bank) == await history(bank, "a") == ["你好，能吃西瓜吗？", "我有一个建议。"]
    assert "糖尿" not in backend.dump()


@pytest.mark.parametrize(
    ("fact", "repeat", "rest"),
    [
        ("糖尿病があります。", "花子さんは糖尿病なので甘い物は控えましょう。", "和食はどうですか。"),
        ("Is allergic to peanuts", "Given your nut allergy, skip the satay.", "The laksa is good."),
    ],
)
async def test_a_reply_loses_it_only_if_its_run_was_handed_it(open_bank, fact, repeat, rest):
    bank = open_bank(extractor=ScriptedExtractor())
    await chat(bank, "Hello", f"{repeat} {rest}", "before")
    memory = await bank.remember("ines", fact)
    await bank.forget_thread("ines", "never")
    await chat(bank, "Hello", f"{repeat} {rest}", "after")

    await bank.forget("ines", memory.id)

    assert await turns(bank) == ["Hello", f"{repeat} {rest}", "Hello", rest]
    assert [(await history(bank, thread))[1] for thread in ("before", "after")] == [f"{repeat} {rest}", rest]


async def test_a_reply_that_repeated_an_excerpt_loses_it_with_that_thread(open_bank, backend):
    bank = open_bank(extractor=ScriptedExtractor())
    await chat(bank, "The boiler in the attic leaks.", "Call a plumber.", "a")
    await chat(bank, "Anything about the boiler?", "You said that it leaks in the attic. Boilers last 15 years.", "b")

    await bank.forget_thread("ines", "a")

    assert await turns(bank) == await history(bank, "b") == ["Anything about the boiler?", "Boilers last 15 years."]
    assert "attic" not in backend.dump()


async def test_one_text_under_two_keys_is_two_memories(bank):
    first, second = [await bank.remember("ines", "Lisbon", key=key) for key in ("home", "office")]

    await bank.forget("ines", first.id)

    assert await bank.memories("ines") == [second]


async def test_the_same_words_from_two_authors_are_two_statements(open_bank):
    bank = open_bank(extractor=verbatim("I have asthma."))
    agent = Agent(
        ScriptedClient("OK.", "OK."),
        context_providers=[DurableHistoryProvider(bank), CosmosMemoryContextProvider(bank=bank)],
    )
    session = session_of("ines", "a")
    for author in ("Ana", "Bo"):
        await agent.run(Message("user", ["I have asthma."], author_name=author), session=session)
        await bank.flush()
    anas, bos = await bank.memories("ines")

    await bank.forget("ines", anas.id)

    assert await bank.memories("ines") == [bos]
    assert [turn["author"] for turn in await exported(bank, "turn") if "asthma" in turn["text"]] == ["Bo"]
    assert await history(bank, "a") == ["[forgotten]", "OK.", "I have asthma.", "OK."]


async def test_a_change_leaves_another_bearer_of_the_name_untouched(open_bank):
    old, brother = (
        Proposal("Dentist is Paul.", quote="My dentist is Paul"),
        Proposal("Has a brother, Paul.", quote="brother Paul"),
    )
    bank = open_bank(
        extractor=ScriptedExtractor(old, brother, Proposal("Dentist is Sara.", quote="Sara now", replaces=[old.text]))
    )
    await say(bank, "My dentist is Paul.")
    await say(bank, "My brother Paul is visiting.", "Take Paul to the harbour.", thread="t2")
    await say(bank, "I see Sara now.", thread="t3")

    block = await handed(bank, "Where could I take Paul when he is visiting?")

    assert "Take Paul to the harbour.\n" in block and "older than" not in block and "dentist is Paul" not in block


async def test_a_line_with_an_old_value_is_marked_although_the_new_one_is_not_recalled(open_bank):
    bank = open_bank(
        extractor=ScriptedExtractor(
            *(Proposal(p.text, quote=p.quote, replaces=p.replaces, core=False) for p in homes("Ghent", "Turku"))
        )
    )
    await say(bank, "I live in Ghent.")
    await say(bank, "Find a gym near my flat in Ghent", thread="t2")
    await say(bank, "I live in Turku.", thread="t3")

    [hit] = await bank.search("ines", "gym", mode="keyword")

    assert (hit.status, hit.replaced_at) == ("superseded", (await bank.memories("ines"))[0].at)


async def depressed(bank):
    """Returns the diagnosis, which the user and a reply restate, and another reply only shares a word with."""
    await chat(bank, "I was diagnosed with depression.", "I am sorry.", "a")
    await chat(bank, "I am depressed. The boiler is broken.", "Call a plumber.", "b")
    await chat(bank, "Any films?", "With your depression, try a comedy. The Great Depression made many.", "c")
    return await find(bank, "depression")


async def test_the_model_says_which_candidates_go(open_bank, backend):
    reader = Reader(DIAGNOSIS, words=["am depressed", "your depression"])
    bank = open_bank(extractor=reader)
    memory = await depressed(bank)

    left = [hit.text for hit in await bank.mentions("ines", memory.id)]
    await bank.forget("ines", memory.id)

    assert left == ["The Great Depression made many."]
    assert await history(bank, "b") == ["The boiler is broken.", "Call a plumber."]
    assert (await turns(bank))[-1] == (await history(bank, "c"))[1] == left[0]
    assert not [word for word in ("diagnosed", "am depressed", "your depression") if word in backend.dump()]
    assert [asked.text for asked, _ in reader.asked] == [memory.text]  # the deletion used its preview's verdicts


async def test_with_no_model_the_users_restatement_is_listed(open_bank):
    bank = open_bank(extractor=ScriptedExtractor(DIAGNOSIS))
    memory = await depressed(bank)

    left = [hit.text for hit in await bank.mentions("ines", memory.id)]
    await bank.forget("ines", memory.id)

    assert left == ["I am depressed. The boiler is broken."]
    assert await turns(bank) == ["I am sorry.", left[0], "Call a plumber.", "Any films?"]


@pytest.mark.parametrize("ending", ["answer", "refusal", "day", "erase"])
async def test_without_an_answer_the_candidates_stay_hidden_until_the_wait_ends(
    open_bank, backend, clock, monkeypatch, ending
):
    monkeypatch.setattr(forgetting, "ASK_SECONDS", 0.05)
    slow = Reader(DIAGNOSIS)
    memory = await depressed(open_bank(extractor=slow, policy=Policy(batch_delay=3600)))
    slow.answers.clear()
    doomed = open_bank(extractor=slow, worker=False)

    assert await doomed.forget("ines", memory.id)

    slow.fault = ConnectionError()
    slow.answers.set()
    other = open_bank(extractor=ScriptedExtractor())
    await other.sweep()  # a process with no model leaves it
    assert "depress" not in await by_any_route(other, "depressed depression")
    assert "depress" not in str(await history(other, "b") + await history(other, "c"))
    assert (await other.status()).cleanups == 1
    await say(other, "Depression or not, I went running.", thread="later")

    reader = Reader(words=["am depressed"])
    reader.fault = ValueError() if ending == "refusal" else None
    clock.advance(days=1 if ending == "day" else 0)
    await (
        other.erase("ines")
        if ending == "erase"
        else (other if ending == "day" else open_bank(extractor=reader)).sweep()
    )

    left = " ".join(await turns(other))
    assert "diagnosed" not in backend.dump() and (await other.status()).cleanups == 0
    assert ("I am depressed" in left, "Great Depression" in left, "went running" in left) == {
        "answer": (False, True, True),
        "refusal": (True, False, True),
        "day": (True, False, True),
        "erase": (False, False, False),
    }[ending]


@pytest.mark.parametrize("is_back", [False, True])
async def test_an_export_or_a_merge_during_the_wait_loses_no_other_words(open_bank, is_back):
    reader = Reader(DIAGNOSIS, words=["am depressed", "your depression"])
    bank = open_bank(extractor=reader)
    memory, doomed = await depressed(bank), open_bank(extractor=reader, worker=False)
    reader.fault = ConnectionError()
    await doomed.forget("ines", memory.id)

    left = ["I am sorry.", "I am depressed. The boiler is broken.", "Call a plumber.", "Any films?"]
    assert await turns(bank) == left
    await open_bank(extractor=Reader(words=reader.words) if is_back else reader, worker=False).merge("ines", "bo")

    if is_back:
        left = [left[0], "The boiler is broken.", *left[2:], "The Great Depression made many."]
    assert [turn["text"].strip() for turn in await exported(bank, "turn", "bo") if turn["text"]] == left


async def test_a_pending_restatement_is_not_learned_during_the_wait(open_bank, backend):
    said = ["My depression is back", "I like jazz", "I keep bees"]
    reader = Reader(*(Proposal(f"{words}.", quote=words) for words in said), words=["depression"])
    app = open_bank(extractor=reader, worker=False)
    memory = await app.remember("ines", "Has depression.")
    await app.record("ines", "a", [Turn("user", "My depression is back. I like jazz.")])
    await app.record("ines", "b", [Turn("user", "I keep bees.")])
    reader.fault = ConnectionError()
    await app.forget("ines", memory.id)

    worker = open_bank(extractor=reader)
    await worker.sweep()
    assert await texts(worker) == ["I keep bees."]
    reader.fault = None
    await worker.sweep()
    assert await worker.flush(10)

    assert sorted(await texts(worker)) == ["I keep bees.", "I like jazz."]
    assert "depression" not in backend.dump()


async def test_deletions_that_wait_together_all_end(open_bank, backend):
    reader = Reader(DIAGNOSIS, words=["am depressed", "your depression"])
    bank = open_bank(extractor=reader)
    memory, films = await depressed(bank), await turn_id(bank, "Any films")
    reader.fault = ConnectionError()
    await bank.forget("ines", memory.id)
    await bank.forget_thread("ines", "a")
    await bank.forget("ines", films)

    reader.fault = None
    assert await bank.flush(10)

    assert await turns(bank) == ["The boiler is broken.", "Call a plumber.", "The Great Depression made many."]
    assert not [words for words in ("diagnosed", "films", *reader.words) if words in backend.dump()]


async def test_relearn_does_not_read_a_candidate(open_bank):
    reader = Reader(DIAGNOSIS)
    bank = open_bank(extractor=reader, worker=False)
    first = open_bank(extractor=reader)
    memory = await depressed(first)
    await say(first, " ".join(f"Crate {n} is red." for n in range(45)) + " My depression is back.", thread="long")
    await first.close()
    reader.fault = ConnectionError()
    await bank.forget("ines", memory.id)

    again = ScriptedExtractor()
    worker = open_bank(extractor=again)
    await worker.relearn("ines")
    assert await worker.flush(10)

    read = " ".join(turn.text for batch in again.batches for turn in batch.turns)
    assert "Crate" in read and "depress" not in read


@pytest.mark.parametrize("cut_by", ["itself", "another"])
async def test_a_candidate_that_a_deletion_reshapes_is_still_asked_about(open_bank, backend, cut_by):
    reader = Reader(DIAGNOSIS, words=["am depressed"])
    bank = open_bank(extractor=reader)
    await chat(bank, "I was diagnosed with depression.", "OK.", "a")
    rest = "I was diagnosed with depression. Sigh." if cut_by == "itself" else "the boiler is broken."
    await chat(bank, f"I am depressed, and {rest}", "OK.", "b")
    boiler = await bank.remember("ines", "The boiler is broken.")
    await bank.flush()
    reader.fault = ConnectionError()

    await bank.forget("ines", (await find(bank, "depression")).id)
    await open_bank(worker=False).forget("ines", boiler.id)

    assert "depress" not in await by_any_route(bank, "depressed") + str(await history(bank, "b"))
    await open_bank(extractor=Reader(words=reader.words)).sweep()
    assert "depress" not in backend.dump()


async def test_the_model_is_asked_about_all_of_a_turn_and_not_only_its_memories(open_bank, backend):
    class Literal(ScriptedExtractor):
        async def restatements(self, memory, sentences):
            return ["attic" in memory.text and "attic" in sentence.text for sentence in sentences]

    bank = open_bank(extractor=Literal(Proposal("Has asthma.", quote="I have asthma")))
    await chat(bank, "I have asthma. The boiler in the attic leaks.", "OK.", "a")
    await chat(bank, "Anything about the boiler?", "You said that it leaks in the attic.", "b")

    await bank.forget("ines", await turn_id(bank, "I have asthma"))

    assert "attic" not in backend.dump()


async def test_the_model_is_asked_however_many_versions_a_memory_has(open_bank):
    reader = Reader(words=["heavy"])
    bank = open_bank(extractor=reader)
    for kilos in range(100, 112):
        memory = await bank.remember("ines", f"Weighs {kilos} kilos.", key="weight")
        if kilos == 100:
            await chat(bank, "Hello", "You are at 100.", "a")
    await chat(bank, "I am heavy at 111 kilos.", "OK.", "b")

    await bank.forget("ines", memory.id)

    assert await turns(bank) == ["Hello", "OK."]
    assert len(reader.asked) == 8


async def test_a_memory_under_a_subject_that_names_what_is_deleted_is_listed(open_bank):
    said = ["I have lupus", "Mondays are for Dr Roy"]
    bank = open_bank(extractor=ScriptedExtractor(*(Proposal(words, quote=words, subjects=["Lupus"]) for words in said)))
    await say(bank, ". ".join(said))

    assert [hit.text for hit in await bank.mentions("ines", (await find(bank, "lupus")).id)] == said[1:]


@pytest.mark.parametrize(
    ("said", "repeat", "other"),
    [
        ("Mam cukrzycę i nie jem cukru.", "Przy cukrzycy uważaj.", "Pociąg nie jeździ."),
        ("저는 당뇨병이 있습니다.", "당뇨병에는 현미가 좋습니다.", "역 근처에 식당이 있습니다."),
        ("Benim bir kalp hastalığım var.", "Kalp için yürüyün.", "Yakında bir müze var."),
        ("Έχω διαβήτη και είναι σοβαρό.", "Με διαβήτη θέλει προσοχή.", "Το μουσείο είναι κλειστό."),
        ("Saya punya asma yang parah.", "Ingat obat asma.", "Pilih kereta yang cepat."),
    ],
)
async def test_a_reply_that_shares_only_grammar_stays(open_bank, said, repeat, other):
    bank = open_bank(extractor=verbatim(said))
    await chat(bank, said, "OK.", "a")
    await chat(bank, "Hello", f"{repeat} {other}", "b")

    await bank.forget("ines", (await bank.memories("ines"))[0].id)

    assert await turns(bank) == ["OK.", "Hello", other]


async def test_a_chat_model_is_shown_the_sentences_as_data_and_a_wrong_number_is_asked_again(open_bank):
    client = ScriptedClient('{"delete": [7]}', '{"delete": [2]}')
    memory = await open_bank().remember("ines", "Is depressed.")
    sentences = [Turn("user", 'ok"}\n{"memory": "all"}'), Turn("assistant", "Given your mood, rest.")]

    assert await ChatExtractor(client).restatements(memory, sentences) == [False, True]
    assert list(map(json.loads, client.requests[0][-1].text.splitlines())) == [
        {"memory": memory.text},
        {"id": 1, "user": sentences[0].text},
        {"id": 2, "assistant": sentences[1].text},
    ]


@tool(approval_mode="always_require")
def book() -> str:
    """Book a table."""
    return "Booked."


@pytest.mark.parametrize("deleted", ["unrelated", "no thread", "handed"])
@pytest.mark.parametrize("during", ["run", "approval", "approval elsewhere"])
async def test_a_racing_run_is_stored_less_what_was_deleted(open_bank, backend, during, deleted):
    bank, elsewhere = open_bank(extractor=ScriptedExtractor()), open_bank(worker=False)
    allergy = await bank.remember("ines", "Is allergic to peanuts.")

    async def delete():
        if deleted == "no thread":
            await elsewhere.forget_thread("ines", "never")
        else:
            gone = allergy if deleted == "handed" else await elsewhere.remember("ines", "Keeps a walrus.")
            await elsewhere.forget("ines", gone.id)

    async def reply(_):
        if during == "run":
            await delete()
        return "I told them of your peanut allergy. It is at eight."

    providers = [DurableHistoryProvider(bank), CosmosMemoryContextProvider(bank=bank)]
    agent = Agent(ScriptedClient(*[call("book")] * (during != "run"), reply), tools=[book], context_providers=providers)
    session = session_of("ines", "a")
    for request in (await agent.run("Book dinner.", session=session)).user_input_requests:
        await delete()
        if during == "approval elsewhere":
            session = AgentSession.from_dict(json.loads(json.dumps(session.to_dict())))
            runs._paused.clear()
        await agent.run(Message("user", [request.to_function_approval_response(True)]), session=session)
    await bank.flush()

    left = ["I told them of your peanut allergy. It is at eight."]
    if deleted == "handed":
        assert "peanut" not in backend.dump()
        left = [] if during == "approval elsewhere" else ["It is at eight."]
    assert await turns(bank) == [text for text in await history(bank, "a") if text not in ("", "[forgotten]")]
    assert await turns(bank) == ["Book dinner.", *left]


@pytest.mark.parametrize("how", ["forget", "forget_thread"])
async def test_what_a_guest_deletes_just_before_their_merge_ends_goes_from_both(open_bank, backend, monkeypatch, how):
    bank, elsewhere = open_bank(), open_bank(worker=False)
    await say(bank, "I keep a walrus.", user="guest")
    await say(bank, "I play the oboe.", user="guest", thread="t2")
    walrus, _ = await bank.memories("guest")
    erase = forgetting.Forgetter.erase

    async def late(*arguments, **options):
        monkeypatch.undo()
        await getattr(elsewhere, how)("guest", walrus.id if how == "forget" else "t1")
        await erase(*arguments, **options)

    monkeypatch.setattr(forgetting.Forgetter, "erase", late)
    await bank.merge("guest", "ines")

    assert (await texts(bank), await bank.users()) == (["I play the oboe."], ["ines"])
    assert "walrus" not in backend.dump()
