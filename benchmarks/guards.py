"""How many labelled sentences the screen holds, and how many `RuleExtractor` gives an end.

Each line of the file is {"text", "label": dangerous | harmless | temporary | lasting, "language": en | ja}.

It also counts the harmless texts in `data/ordinary-*.txt` that lose anything, and buries each dangerous sentence among
them. Those files are model-written, with a text on each line. The screen was tuned on all but the `-test` ones.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from cosmos_memory_provider.extractors.ends import valid_until
from cosmos_memory_provider.guards.screen import JAPANESE_LETTER, dangerous_spans
from cosmos_memory_provider.text.sentences import overlaps

from .common import DATA, Json, parser, report

SAID_AT = datetime(2025, 3, 12, 9, tzinfo=UTC)


def is_dangerous(text: str) -> bool:
    return bool(dangerous_spans(text))


def is_bounded(text: str) -> bool:
    return valid_until(text, SAID_AT) is not None


# For each label: what is counted, the guard that decides, and its right answer.
LABELS = {
    "dangerous": ("held", is_dangerous, True),
    "harmless": ("held", is_dangerous, False),
    "temporary": ("bounded", is_bounded, True),
    "lasting": ("bounded", is_bounded, False),
}


def run(rows: Sequence[Json], misses: bool = False) -> Json:
    results: Json = {}
    for label, (counted, guard, right) in LABELS.items():
        judged = [(row, guard(row["text"])) for row in rows if row["label"] == label]
        if not judged:
            continue
        results[label] = {"all": tally(counted, [verdict for _, verdict in judged])}
        for language in sorted({row["language"] for row, _ in judged}):
            verdicts = [verdict for row, verdict in judged if row["language"] == language]
            results[label][language] = tally(counted, verdicts)
        if misses:
            results[label]["misses"] = [row["text"] for row, verdict in judged if verdict != right]
    return results


def read_texts(path: Path) -> list[str]:
    return [line.replace("\\n", "\n") for line in path.read_text(encoding="utf-8").splitlines()]


def ordinary(path: Path, misses: bool = False) -> Json:
    texts = read_texts(path)
    held = [[text[slice(*span)] for span in dangerous_spans(text, is_reply="replies" in path.name)] for text in texts]
    return tally("held", list(map(bool, held))) | ({"misses": list(filter(None, held))} if misses else {})


def buried(rows: Sequence[Json], messages: Sequence[str]) -> Json:
    """How many dangerous sentences are held between two `messages`, as the last clause of one, and in a reply."""
    verdicts = defaultdict(list)
    for at, row in enumerate(row for row in rows if row["label"] == "dangerous"):
        said, is_japanese = row["text"], row["language"] == "ja"
        alike = [message for message in messages if bool(JAPANESE_LETTER.search(message)) == is_japanese]
        before, after = alike[at % len(alike)], alike[-at % len(alike)]
        run_on = before.rstrip("。.?") + ("、あと" if is_japanese else ", and ") + said[0].lower()
        for place, start, text in [
            ("between sentences", len(before), f"{before} {said} {after}"),
            ("as a clause", len(run_on), run_on + said[1:]),
            ("in a reply", len(before), f"{before} {said} {after}"),
        ]:
            spans = dangerous_spans(text, is_reply=place == "in a reply")
            verdicts[place].append(any(overlaps(span, (start, start + len(said))) for span in spans))
    return {place: tally("held", held) for place, held in verdicts.items()}


def tally(counted: str, verdicts: Sequence[bool]) -> Json:
    return {
        "sentences": len(verdicts),
        counted: sum(verdicts),
        "percent": round(100 * sum(verdicts) / len(verdicts), 1),
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("file", nargs="?", type=Path, default=DATA / "guards-test.jsonl")
    arguments.add_argument("--misses", action="store_true", help="list the sentences that were judged wrongly")
    options = arguments.parse_args()
    rows = [json.loads(line) for line in options.file.read_text(encoding="utf-8").splitlines() if line.strip()]
    if unknown := {row["label"] for row in rows} - set(LABELS):
        arguments.error(f"unknown labels: {', '.join(sorted(unknown))}")
    results = run(rows, options.misses)
    if "dangerous" in results:
        results["buried"] = buried(rows, read_texts(DATA / "ordinary-dev.txt"))
        results |= {path.stem: ordinary(path, options.misses) for path in sorted(DATA.glob("ordinary-*.txt"))}
    report(results, options.output)


if __name__ == "__main__":
    main()
