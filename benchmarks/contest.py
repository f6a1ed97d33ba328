"""Playing the script through our provider or Microsoft's preview, each in a process of its own, against the double.

Both get the same scripted models and vectors of 1,536 dimensions. The delays are 10 ms for Cosmos DB, 50 ms for an
embedding and 200 ms for a chat call. Requests are counted on the wire, so they include the SDK's own. Timing decides
where our batches end, so our totals vary by a few requests from run to run.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import venv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from doubles.fake_cosmos import KEY, FakeCosmos
from doubles.fake_cosmos.wire import Request
from doubles.script import CHAT_SECONDS, COSMOS_SECONDS, DIMENSIONS, EMBED_SECONDS

from .common import Json, parser, progress

ROOT = Path(__file__).parent.parent
# A later prompty rejects the preview's own templates, and it then learns nothing.
PREVIEW = (
    "agent-framework-azure-cosmos-memory==1.0.0a261022",
    "azure-cosmos-agent-memory==0.3.0b2",
    "prompty==2.0.0b3",
)
STAND_INS = {"cosmos_s": COSMOS_SECONDS, "embed_s": EMBED_SECONDS, "chat_s": CHAT_SECONDS, "dimensions": DIMENSIONS}
_QUIET = {"OTEL_SDK_DISABLED": "true", "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true"}
_NEEDED = ("PATH", "SYSTEMROOT", "TEMP", "TMP")  # no account's settings reach a contestant


def options(description: str) -> argparse.ArgumentParser:
    made = parser(description)
    made.add_argument("--no-preview", action="store_true", help="measure only our provider")
    made.add_argument("--preview-env", type=Path, default=ROOT / ".venv-preview", help="made on first use")
    return made


def contestants(args: argparse.Namespace) -> dict[str, list[str]]:
    """The command that starts each, by name."""
    commands = {"ours": [sys.executable, "-m", "benchmarks.our_worker"]}
    if not args.no_preview:
        commands["preview"] = [str(_preview_python(args.preview_env)), "-m", "benchmarks.peers.preview_worker"]
    return commands


def _preview_python(folder: Path) -> Path:
    python = folder.absolute() / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (installed := folder / "installed").exists():
        progress(f"Installing the preview in {folder}")
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        subprocess.run([python, "-m", "pip", "install", "--quiet", "numpy", *PREVIEW], check=True, stdout=sys.stderr)
        installed.touch()
    return python


def perform(command: Sequence[str], *, paced: bool) -> tuple[Json, list[Request]]:
    """What a contestant did on an empty account, and the requests that the double saw until it had learned it all."""
    environment = {name: os.environ[name] for name in _NEEDED if name in os.environ} | _QUIET
    with FakeCosmos() as double, tempfile.TemporaryDirectory() as folder:
        double.delay = COSMOS_SECONDS
        source, target = Path(folder, "task.json"), Path(folder, "played.json")
        source.write_text(json.dumps({"url": double.url, "key": KEY, "paced": paced}))
        subprocess.run([*command, source, target], check=True, cwd=ROOT, env=environment, stdout=sys.stderr)
        played = json.loads(target.read_text())
    return played, [request for request in double.requests if request.started <= played["ended"]]


def usage(chats: Sequence[Json], embeddings: Sequence[Json], requests: Sequence[Request]) -> Json:
    return {
        "model_calls": len(chats),
        "prompt_tokens": sum(chat["input"] for chat in chats),
        "output_tokens": sum(chat["output"] for chat in chats),
        "embedding_calls": len(embeddings),
        "embedded_tokens": sum(call["tokens"] for call in embeddings),
        "cosmos_requests": len(requests),
        "by_kind": dict(Counter(request.kind for request in requests)),
        "estimated_request_units": round(sum(request.charge for request in requests)),
    }
