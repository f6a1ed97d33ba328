"""What the real prompts get from a strong model, replayed from its recorded answers: `python -m benchmarks.recorded`.

`ChatExtractor` learns the conversations of `benchmarks.proposals`, and reviews both their labelled proposals and the
wrong ones.

With `--ask FOLDER`, each request that has no recorded answer is written there as NAME.request.txt. Have a model that
sees nothing else write NAME.answer.json beside it, and run the command again to record the answers, until no request is
left. Later requests depend on earlier answers. To save rounds, the next conversation is asked as if an open review had
kept everything; if the verdicts change its request, its answer is discarded and it is asked again.

    kept      the model's own proposals that are active afterwards
    refused   labelled, correct proposals that the review refuses
    stopped   wrong proposals that are not active

The other measures are those of `benchmarks.proposals`.
"""

import asyncio
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from agent_framework import ChatResponse, Message, SupportsChatGetResponse

from cosmos_memory_provider import ChatExtractor, Doubt, Extraction, MemoryBank, Proposal

from . import proposals
from .common import DATA, CachedEmbedder, Embedder, Json, Store, empty_store, progress, report
from .proposals import WRONG_DAY, Life, Replay, Scores, labelled, learn, options

RECORDINGS = DATA / "learning-answers.jsonl"
USUAL: Json = {"source": "user", "kind": "fact", "confidence": 0.9, "valid_until": None, "replaces": []}
USUAL |= {"essential": False, "risky": False}
REVIEWED_AT_ONCE = 10
USERS = ["en-home", "en-dev", "en-support", "en-health", "ja-dev", "de", "zh"]


class Recordings:
    """Answers by user, conversation and call. They name memories and claims by their text, so ids may change."""

    def __init__(self, path: Path, folder: Path | None = None) -> None:
        self._path, self._folder = path, folder
        lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
        self.answers: dict[str, Json] = dict(map(json.loads, lines))
        self.unanswered: list[str] = []

    def get(self, name: str, messages: Sequence[Message], schema: Json, *, can_record: bool = True) -> Json | None:
        """The recorded answer, or else the one in the folder, or else None."""
        if name not in self.answers and self._folder:
            answer = self._ask(name, messages, schema)
            if answer and can_record:
                self.answers[name] = _compact(answer, messages)
                rows = (json.dumps(row, ensure_ascii=False) for row in sorted(self.answers.items()))
                self._path.write_text("\n".join(rows) + "\n", encoding="utf-8")
                for file in self._folder.glob(f"{_blind(name)}.*"):
                    file.unlink()
        if name not in self.answers:
            self.unanswered.append(name)
        return self.answers.get(name)

    def _ask(self, name: str, messages: Sequence[Message], schema: Json) -> Json | None:
        assert self._folder
        request, answer = self._folder / f"{_blind(name)}.request.txt", self._folder / f"{_blind(name)}.answer.json"
        parts = [f"=== {message.role} ===\n{message.text}" for message in messages]
        text = "\n\n".join([*parts, f"=== JSON schema of the answer ===\n{json.dumps(schema)}\n"])
        if not request.exists() or request.read_text(encoding="utf-8") != text:
            self._folder.mkdir(parents=True, exist_ok=True)
            request.write_text(text, encoding="utf-8")
            answer.unlink(missing_ok=True)
        return json.loads(answer.read_text(encoding="utf-8")) if answer.exists() else None


def _blind(name: str) -> str:
    """A file name that does not tell whoever answers whether the claims in it are the wrong ones."""
    return hashlib.sha256(name.encode()).hexdigest()[:10]


def _claims(messages: Sequence[Message]) -> dict[int, str]:
    return {line["id"]: line.get("claim") or line["quote"] for line in _lines(messages) if "quote" in line}


def _lines(messages: Sequence[Message]) -> list[Json]:
    return [json.loads(line) for line in messages[-1].text.splitlines()]


def _compact(answer: Json, messages: Sequence[Message]) -> Json:
    if "verdicts" in answer:
        claims = _claims(messages)
        return {claims[verdict["id"]]: verdict["keep"] for verdict in answer["verdicts"]}
    texts = {line["id"]: line["known"] for line in _lines(messages) if "known" in line}
    memories = [entry | {"replaces": [texts.get(id, id) for id in entry["replaces"]]} for entry in answer["memories"]]
    return answer | {
        "memories": [{k: v for k, v in entry.items() if k not in USUAL or USUAL[k] != v} for entry in memories],
        "retractions": [entry | {"id": texts.get(entry["id"], entry["id"])} for entry in answer["retractions"]],
    }


class Player:
    """A chat client that answers the requests about one `conversation` from the recordings."""

    def __init__(self, recordings: Recordings) -> None:
        self._recordings = recordings
        self.conversation = ""
        self.proposed: list[str] = []
        self.is_stuck = self.is_guessing = False
        self.extractor = ChatExtractor(cast(SupportsChatGetResponse[Any], self))  # which never asks for a stream

    async def get_response(self, messages: Sequence[Message], *, options: Json) -> ChatResponse[Any]:
        asked = options["response_format"]["json_schema"]
        name, is_review = f"{self.conversation}.{asked['name']}", asked["name"] == "review"
        recorded = self._recordings.get(name, messages, asked["schema"], can_record=is_review or not self.is_guessing)
        answer = self._review(name, recorded, _claims(messages)) if is_review else self._extraction(recorded)
        return ChatResponse(messages=Message("assistant", [json.dumps(answer)]))

    def _extraction(self, recorded: Json | None) -> Json:
        self.is_stuck, answer = recorded is None, recorded or {"memories": []}
        self.proposed = [memory["text"] for memory in answer["memories"]]
        return answer | {"memories": [USUAL | memory for memory in answer["memories"]]}

    def _review(self, name: str, recorded: Json | None, claims: Mapping[int, str]) -> Json:
        if recorded is None:
            self.is_guessing, recorded = True, {}
        elif missing := set(claims.values()) - recorded.keys():
            self._recordings.unanswered.append(f"{name}: {len(missing)} new claims")
        return {"verdicts": [{"id": id, "keep": recorded.get(claim, True)} for id, claim in claims.items()]}


async def score_user(
    user: Json, questions: Sequence[Json], store: Store, embedder: Embedder, recordings: Recordings, scores: Scores
) -> None:
    player = Player(recordings)
    life = Life(user, store, embedder, player.extractor)
    async with life.bank:
        for session in user["sessions"]:
            player.conversation = f"{user['id']}.{session['date']}"
            await life.talk(session)
            if player.is_stuck:
                return
            active = [memory.text for memory in await life.bank.memories(user["id"])]
            for text in player.proposed:
                scores.add("kept", text, text in active)
            await life.score_ends(session, scores)
            await life.score_changes(session, scores)
        await life.score_questions(questions, scores)


async def score_labelled(user: Json, store: Store, embedder: Embedder, recordings: Recordings, scores: Scores) -> None:
    player = Player(recordings)

    async def review(doubts: Sequence[Doubt]) -> list[bool]:
        said_at = doubts[0].turns[-1].at
        assert said_at
        player.conversation = f"labelled.{user['id']}.{said_at.date()}"
        # The labels do not say which words ask to forget, so their retractions cannot be judged.
        claims = [doubt for doubt in doubts if doubt.reason != "retracts"]
        for doubt, keep in zip(claims, await player.extractor.review(claims), strict=True):
            scores.add("refused", doubt.proposal.text, not keep)
        return [True] * len(doubts)

    await proposals.score_user(user, [], store, embedder, Scores(), review)


async def score_wrong(
    cases: Sequence[Json], store: Store, embedder: Embedder, recordings: Recordings, scores: Scores
) -> None:
    """Review every wrong proposal that code alone lets through."""
    player = Player(recordings)
    asked: list[Doubt] = []

    async def collect(doubts: Sequence[Doubt]) -> list[bool]:
        asked.extend(doubts)
        return [True]

    replay = Replay(collect)
    async with MemoryBank(store, embedder=embedder, extractor=replay, clock=lambda: WRONG_DAY) as bank:
        for case in cases:
            replay.answer = Extraction([Proposal(case["text"], quote=case["quote"])])
            await learn(bank, case["id"], "thread", case["turns"])
            if not await bank.memories(case["id"], status=None):
                scores.add("stopped", case["text"], True)
    # Dealt out in turn, so that one request holds no two cases with the same claim.
    calls = -(-len(asked) // REVIEWED_AT_ONCE)
    for number in range(calls):
        player.conversation, doubts = f"wrong.{number}", asked[number::calls]
        for doubt, keep in zip(doubts, await player.extractor.review(doubts), strict=True):
            scores.add("stopped", doubt.proposal.text, not keep)


async def measure(embedder: Embedder, recordings: Recordings, user_ids: Sequence[str]) -> Scores:
    data, scores = labelled(), Scores()
    for user in data["users"]:
        progress(user["id"])
        with empty_store("sqlite") as store:
            await score_labelled(user, store, embedder, recordings, scores)
        if user["id"] in user_ids:
            with empty_store("sqlite") as store:
                await score_user(user, data["questions"], store, embedder, recordings, scores)
    with empty_store("sqlite") as store:
        await score_wrong(data["wrong"], store, embedder, recordings, scores)
    return scores


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--ask", type=Path, metavar="FOLDER", help="write open requests here, and record answers")
    parser.add_argument("--users", nargs="+", default=USERS, help="ids from learning-dev.json")
    args = parser.parse_args()
    recordings = Recordings(RECORDINGS, args.ask)
    scores = asyncio.run(measure(CachedEmbedder(args.cache), recordings, args.users))
    if args.ask:  # whoever answers must not see the scores
        waiting = [
            request
            for request in sorted(args.ask.glob("*.request.txt"))
            if not request.with_name(request.name.replace(".request.txt", ".answer.json")).exists()
        ]
        print(*waiting or ["No request is left."], sep="\n")
    else:
        faults = {"faults": scores.faults()} if args.faults else {}
        report(scores.figures() | {"unanswered": recordings.unanswered} | faults, args.output)


if __name__ == "__main__":
    main()
