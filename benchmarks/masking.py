"""The share of secrets that masking removes, and the share of other lines that it changes.

Each line of the file is one conversation: {"turns": [{"role", "text"}, ...], "secrets": [strings that must go]}.
A secret is masked if no eight characters in a row of it remain (all of it, if it is shorter). An "other line" is a
line of a turn that is not blank and holds no secret. So that no scanner takes the file for a leak, "¦" may be put
anywhere in a text or a secret: it is removed on reading.

With --growth, also times masking on 100 KB and on 1 MB of code, CSV, logs and digits. Linear growth is a ratio of 10.
"""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from cosmos_memory_provider import Policy
from cosmos_memory_provider.guards.apply import masked_dialogue

from .common import DATA, Json, parser, report

PIECE = 8
BULK = {
    "code": 'def connect(password: str, key=None):\n    return Client(token=settings.token, pwd="tiger99")\n',
    "csv": "1042,2031-04-05,Ana Silva,415 555 0132,19.99,key,4111111111111112\n",
    "logs": "2031-04-05 10:00:01 WARN password check failed for user=ana token=expired took 41 ms\n",
    "digits": "12 ",
}


def read(path: Path) -> list[Json]:
    lines = path.read_text(encoding="utf-8").split("\n")
    return [json.loads(line.replace("¦", "").replace("\\u00a6", "")) for line in lines if line.strip()]


def remains(secret: str, text: str) -> bool:
    return any(secret[at : at + PIECE] in text for at in range(max(1, len(secret) - PIECE + 1)))


def run(rows: Sequence[Json], misses: bool = False) -> Json:
    secrets, others, leaked, changed = 0, 0, [], []
    for number, row in enumerate(rows, 1):
        texts = [turn["text"] for turn in row["turns"]]
        if not all(any(secret in text for text in texts) for secret in row["secrets"]):
            raise ValueError(f"Conversation {number} lists a secret that is in none of its turns. Copy it exactly.")
        results = masked_dialogue(texts, Policy())
        secret_lines = [line for secret in row["secrets"] for line in secret.splitlines() if line]
        ordinary = []
        for text, result in zip(texts, results, strict=True):
            lines = [line for line in text.splitlines() if line.strip() and not any(s in line for s in secret_lines)]
            ordinary += lines
            kept = set(result.splitlines())
            changed += [line for line in lines if line not in kept]
        # A piece of a secret may be an ordinary word of another line, as "postgres" is of "postgres2031".
        left = "\n".join(line for result in results for line in result.splitlines() if line not in ordinary)
        leaked += [secret for secret in row["secrets"] if remains(secret, left)]
        secrets += len(row["secrets"])
        others += len(ordinary)
    return {
        "secrets": tally(secrets, "masked", secrets - len(leaked)),
        "other_lines": tally(others, "changed", len(changed)),
        **({"misses": {"leaked": leaked, "changed": changed}} if misses else {}),
    }


def tally(total: int, counted: str, count: int) -> Json:
    return {"all": total, counted: count, "percent": round(100 * count / total, 2) if total else None}


def growth(unit: str) -> Json:
    seconds = []
    for size in (100_000, 1_000_000):
        text = unit * (size // len(unit)) + "1x"
        start = time.process_time()
        masked_dialogue([text], Policy())
        seconds.append(time.process_time() - start)
    return {"cpu_seconds_for_1_mb": round(seconds[1], 2), "ratio": round(seconds[1] / seconds[0], 1)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("file", nargs="?", type=Path, default=DATA / "masking-dev.jsonl")
    arguments.add_argument("--misses", action="store_true", help="list the secrets that remain and the lines changed")
    arguments.add_argument("--growth", action="store_true", help="time large inputs too")
    options = arguments.parse_args()
    results = run(read(options.file), options.misses)
    if options.growth:
        results["growth"] = {name: growth(unit) for name, unit in BULK.items()}
    report(results, options.output)


if __name__ == "__main__":
    main()
