"""What `cosmos-memory import` costs for a ChatGPT export on SQLite: time by its turns, and memory by its size.

The smaller exports are stored and learned, with stand-ins for both models. The large one is only read, by a dry run.
It needs Linux or macOS.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

from doubles.exports import AT, chatgpt, said

from .common import Json, parser, progress, report

TURNS_A_CHAT = 20
APP = """
from benchmarks.common import HashingEmbedder
from cosmos_memory_provider import Policy, RuleExtractor

policy, embedder, extractor = Policy(turn_ttl=None), HashingEmbedder(), RuleExtractor()
"""


def write_export(path: Path, *, turns: float = float("inf"), megabytes: float = float("inf")) -> None:
    """Newest first, as ChatGPT writes it. Each conversation states one new fact."""
    rng, number = random.Random(0), 0
    words = ["".join(rng.choices("aeioubdklmnrst", k=6)) for _ in range(5000)]
    with path.open("w", encoding="utf-8") as file:
        while number * TURNS_A_CHAT < turns and file.tell() < megabytes * 1e6:
            messages = [said("user", f"I like {rng.choice(words)} {rng.choice(words)}.")]
            for turn in range(1, TURNS_A_CHAT):
                role, length = ("assistant", 80) if turn % 2 else ("user", 15)
                messages.append(said(role, " ".join(rng.choices(words, k=length)) + "."))
            chat = chatgpt(f"c{number}", *messages, at=AT - timedelta(hours=number))
            file.write(("," if number else "[") + json.dumps(chat))
            number += 1
        file.write("]")


def measure(*options: str, **size: float) -> Json:
    progress(str(size))
    with tempfile.TemporaryDirectory() as folder:
        export, app, store = (Path(folder, name) for name in ("conversations.json", "app.py", "memory.db"))
        write_export(export, **size)
        app.write_text(APP)
        command = [sys.executable, "-m", "cosmos_memory_provider", "import", str(export), "--user", "ana", "--json"]
        with subprocess.Popen([*command, f"--store={store}", f"--app={app}", *options], stdout=subprocess.PIPE) as run:
            result = json.loads(run.stdout.read() if run.stdout else "")
            usage = os.wait4(run.pid, 0)[2]
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "turns": result["turns"],
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_mb": peak // 10**6,
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument(
        "--turns", type=int, default=1000, help="in the smaller export; the next has ten times as many"
    )
    options.add_argument("--megabytes", type=float, default=500, help="the size of the large export")
    args = options.parse_args()
    start_up, small, large = (measure(turns=turns) for turns in (1, args.turns, 10 * args.turns))
    for run in (small, large):
        run["cpu_ms_a_turn"] = round(1000 * (run["cpu_seconds"] - start_up["cpu_seconds"]) / run["turns"], 2)
    dry_run = measure("--dry-run", megabytes=args.megabytes)
    report({"start_up": start_up, "1x": small, "10x": large, "large_dry_run": dry_run}, args.output)


if __name__ == "__main__":
    main()
