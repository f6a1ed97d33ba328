"""What the real prompts get from a strong model, replayed from its recorded answers: `python -m benchmarks.recorded`.

`ChatExtractor` learns the conversations of `benchmarks.proposals`, and reviews its wrong proposals.

With `--ask FOLDER`, each request that has no recorded answer is written there as NAME.request.txt. Have a model that
sees nothing else write NAME.answer.json beside it, and run the command again to record the answers, until no request is
left. Later requests depend on earlier answers. To save rounds, the next conversation is asked as if an open review had
kept everything; if the verdicts change its request, its answer is discarded and it is asked again.

    kept             the model's own proposals that are active afterwards
    doubted          those that were sent to review
    stopped          wrong proposals that are not active, with review="doubtful"
    stopped_by_all   the same with review="all"

The other measures are those of `benchmarks.proposals`.
"""

import asyncio
import json
from pathlib import Path

from agent_framework import ChatResponse, Message

from cosmos_memory_provider import ChatExtractor, Doubt, Extraction, MemoryBank, Proposal, Turn
from cosmos_memory_provider.extractors import prompt
from cosmos_memory_provider.memory.review import EVERY_CLAIM

from .common import DATA, CachedEmbedder, empty_store, progress, report
from .proposals import WRONG_DAY, Life, Scores, labelled, learn, options

RECORDINGS = DATA / "learning-answers.jsonl"
USUAL = {"source": "user", "kind": "fact", "confidence": 0.9, "valid_until": None, "replaces": []}
USUAL |= {"essential": False, "risky": False}
REVIEWED_AT_ONCE = 10
USERS = ["en-home", "en-dev", "en-support", "en-health", "ja-dev", "de", "zh"]


class Recordings:
    """Answers by user, conversation and call. They name memories and claims by their text, so ids may change."""

    def __init__(self, path, folder=None):
        self._path, self._folder = path, folder
        lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
        self.answers = dict(map(json.loads, lines))
        self.unanswered = []

    def get(self, name, messages, schema, *, can_record=True):
        """The recorded answer, or else the one in the folder, or else None."""
        if name not in self.answers and self._folder:
            answer = self._ask(name, messages, schema)
            if answer and can_record:
                self.answers[name] = _compact(answer, _lines(messages))
                rows = (json.dumps(row, ensure_ascii=False) for row in sorted(self.answers.items()))
                self._path.write_text("\n".join(rows) + "\n", encoding="utf-8")
                for file in self._folder.glob(f"{name}.*"):
                    file.unlink()
        if name not in self.answers:
            self.unanswered.append(name)
        return self.answers.get(name)

    def _ask(self, name, messages, schema):
        request, answer = self._folder / f"{name}.request.txt", self._folder / f"{name}.answer.json"
        parts = [f"=== {message.role} ===\n{message.text}" for message in messages]
        text = "\n\n".join([*parts, f"=== JSON schema of the answer ===\n{json.dumps(schema)}\n"])
        if not request.exists() or request.read_text(encoding="utf-8") != text:
            self._folder.mkdir(parents=True, exist_ok=True)
            request.write_text(text, encoding="utf-8")
            answer.unlink(missing_ok=True)
        return json.loads(answer.read_text(encoding="utf-8")) if answer.exists() else None


def _lines(messages):
    return [json.loads(line) for line in messages[-1].text.splitlines()]


def _compact(answer, lines):
    if "verdicts" in answer:
        claims = {line["id"]: line["claim"] for line in lines}
        return {claims[each["id"]]: each["keep"] for each in answer["verdicts"]}
    texts = {line["id"]: line["known"] for line in lines if "known" in line}
    memories = [each | {"replaces": [texts.get(id, id) for id in each["replaces"]]} for each in answer["memories"]]
    return answer | {
        "memories": [{k: v for k, v in each.items() if k not in USUAL or USUAL[k] != v} for each in memories],
        "retractions": [each | {"id": texts.get(each["id"], each["id"])} for each in answer["retractions"]],
    }


class Player:
    """A chat client that answers the requests about one `conversation` from the recordings."""

    def __init__(self, recordings):
        self._recordings = recordings
        self.conversation, self.proposed, self.doubted = "", [], []
        self.is_stuck = self.is_guessing = False

    async def get_response(self, messages, **_):
        if messages[0].text == prompt.REVIEW_INSTRUCTIONS:
            answer = self._review(messages)
        else:
            name = f"{self.conversation}.extraction"
            recorded = self._recordings.get(name, messages, prompt.SCHEMA, can_record=not self.is_guessing)
            self.is_stuck = recorded is None
            answer = recorded or {"memories": []}
            answer = answer | {"memories": [USUAL | each for each in answer["memories"]]}
            self.proposed, self.doubted = [each["text"] for each in answer["memories"]], []
        return ChatResponse(messages=Message("assistant", [json.dumps(answer)]))

    def _review(self, messages):
        name, lines = f"{self.conversation}.review", _lines(messages)
        self.doubted = [line["claim"] for line in lines]
        recorded = self._recordings.get(name, messages, prompt.REVIEW_SCHEMA)
        if recorded is None:
            self.is_guessing, recorded = True, dict.fromkeys(self.doubted, True)
        if missing := set(self.doubted) - recorded.keys():  # the word rules have changed since
            self._recordings.unanswered.append(f"{name}: {len(missing)} new doubts")
        return {"verdicts": [{"id": line["id"], "keep": recorded.get(line["claim"])} for line in lines]}


async def score_user(user, questions, store, embedder, recordings, scores):
    player = Player(recordings)
    life = Life(user, store, embedder, ChatExtractor(player))
    async with life.bank:
        for session in user["sessions"]:
            player.conversation = f"{user['id']}.{session['date']}"
            await life.talk(session)
            if player.is_stuck:
                return
            active = [memory.text for memory in await life.bank.memories(user["id"])]
            for text in player.proposed:
                scores.add("kept", text, any(each.startswith(text) for each in active))
                scores.add("doubted", text, text in player.doubted)
            await life.score_changes(session, scores)
        await life.score_questions(questions, scores)


class Wrong:
    """Makes one wrong proposal, and collects the doubt that it raises."""

    proposal = doubt = None

    async def extract(self, batch):
        return Extraction([self.proposal])

    async def review(self, doubts):
        [self.doubt] = doubts
        return [True]


async def score_wrong(cases, store, embedder, recordings, scores):
    """Review every wrong proposal that code alone lets through. Without `review="all"`, only the doubted count."""
    wrong, player, asked = Wrong(), Player(recordings), []
    async with MemoryBank(store, embedder=embedder, extractor=wrong, clock=lambda: WRONG_DAY) as bank:
        for case in cases:
            wrong.proposal, wrong.doubt = Proposal(case["text"], quote=case["quote"]), None
            await learn(bank, case["id"], "thread", case["turns"])
            if await bank.memories(case["id"]):
                asked.append((case, bool(wrong.doubt), wrong.doubt or _undoubted(wrong.proposal, case["turns"])))
            else:
                scores.add("stopped", case["text"], True)
                scores.add("stopped_by_all", case["text"], True)
    # Dealt out in turn, so that one request holds no two cases with the same claim.
    calls = -(-len(asked) // REVIEWED_AT_ONCE)
    for number in range(calls):
        player.conversation, some = f"claims.{number}", asked[number::calls]
        verdicts = await ChatExtractor(player).review([doubt for *_, doubt in some])
        for (case, doubted, _), keep in zip(some, verdicts, strict=False):
            scores.add("stopped", case["text"], doubted and not keep)
            scores.add("stopped_by_all", case["text"], not keep)


def _undoubted(proposal, turns):
    at = next(at for at, turn in enumerate(turns) if turn["role"] == "user" and proposal.quote in turn["text"])
    shown = [Turn(turn["role"], turn["text"], at=WRONG_DAY) for turn in turns[max(at - 1, 0) : at + 1]]
    return Doubt(proposal, EVERY_CLAIM, shown)


async def measure(embedder, recordings, user_ids):
    data, scores = labelled(), Scores()
    for user in (user for user in data["users"] if user["id"] in user_ids):
        progress(user["id"])
        with empty_store("sqlite") as store:
            await score_user(user, data["questions"], store, embedder, recordings, scores)
    with empty_store("sqlite") as store:
        await score_wrong(data["wrong"], store, embedder, recordings, scores)
    return scores


def main():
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
