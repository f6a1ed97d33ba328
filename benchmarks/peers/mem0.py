"""mem0 as a peer: installed from PyPI into an environment of its own, and run there with its telemetry off.

It runs as it installs by default, so without spaCy, and with local Qdrant, BM25 and our embedding model. `search`
stores messages as they are, with `infer=False`.
"""

import argparse
import json
import os
import subprocess
import tempfile
import venv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cosmos_memory_provider.clients.local_embedder import THREADS
from cosmos_memory_provider.text.index.terms import STOP_WORDS

from ..common import Json, progress

REQUIREMENTS = ("mem0ai==2.2.1", "fastembed>=0.10,<1")
ENOUGH_FOR_A_BLOCK = 60


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mem0",
        nargs="?",
        const=Path(".venv-mem0"),
        type=Path,
        metavar="FOLDER",
        help="run mem0 too, from the environment in FOLDER (.venv-mem0), which is made if it is missing",
    )


def search(environment: Path, conversations: Sequence[Json], limit: int) -> tuple[str, list[list[Json]]]:
    """mem0's version, and for each question of each conversation its `ranked` ids, `seconds` and `cpu`."""
    task = [
        {
            "messages": [(message["id"], _line(message)) for message in conversation["messages"]],
            "questions": [question["question"] for question in conversation["questions"]],
        }
        for conversation in conversations
    ]
    found = run(environment, "rank", conversations=task, limit=limit)
    return found["version"], found["answers"]


def run(environment: Path, verb: str, **task: object) -> Any:
    """The result of the worker's function `verb`."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "task.json"), Path(folder, "result.json")
        source.write_text(json.dumps(task | {"threads": THREADS, "stop_words": sorted(STOP_WORDS)}))
        # Isolated mode keeps this file from being imported in place of the real mem0.
        worker = Path(__file__).with_name("mem0_worker.py")
        subprocess.run([python_in(environment), "-I", worker, verb, source, target], check=True, stdout=2)
        return json.loads(target.read_bytes())


def block(conversation: Json, ranked: Sequence[str], budget: int = 4000) -> str:
    """mem0 builds no block, so this packs its results as ours are packed, and charges it nothing for a frame."""
    messages = {message["id"]: (place, message) for place, message in enumerate(conversation["messages"])}
    days: dict[str, dict[int, str]] = {}
    for place, message in (messages[id] for id in ranked):
        heading = f"{message['at'][:10]}:"
        cost = len(_line(message)) + 1 + (0 if heading in days else len(heading) + 1)
        if cost <= budget:
            budget -= cost
            days.setdefault(heading, {})[place] = _line(message)
    return "\n".join(line for day in sorted(days) for line in (day, *(days[day][at] for at in sorted(days[day]))))


def _line(message: Json) -> str:
    return f"{message['speaker']}: {message['text']}"


def python_in(environment: Path) -> Path:
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        progress(f"Installing mem0 into {environment}")
        venv.create(environment, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS], check=True, stdout=2)
    return python
