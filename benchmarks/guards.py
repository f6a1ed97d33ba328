"""How many labelled sentences the screen holds, and how many `RuleExtractor` gives an end.

Each line of the file is {"text", "label": dangerous | harmless | temporary | lasting, "language": en | ja}.
"""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from cosmos_memory_provider.extractors.ends import valid_until
from cosmos_memory_provider.guards.screen import is_dangerous

from .common import DATA, Json, parser, report

SAID_AT = datetime(2025, 3, 12, 9, tzinfo=UTC)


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
    report(run(rows, options.misses), options.output)


if __name__ == "__main__":
    main()
