"""Run the demo or the tests in an environment of their own, which is made on first use, by uv if you have it.

python3 run.py demo
python3 run.py test [pytest arguments]
"""

import os
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

# The local embedder needs ONNX Runtime, which has no builds for later Pythons.
NEWEST = 13 if (sys.platform, platform.machine()) == ("darwin", "x86_64") else 14
if not (3, 11) <= sys.version_info[:2] <= (3, NEWEST):  # here, as an old Python cannot read the annotations below
    sys.exit(
        f"This needs Python 3.11 to 3.{NEWEST}, not {platform.python_version()}. Run it with one of those, as in"
        f" `python3.{NEWEST} run.py demo` or `uv run --no-project --python 3.{NEWEST} run.py demo`."
    )

ROOT = Path(__file__).resolve().parent
WORKERS = min((os.cpu_count() or 1) + 1, 4)  # one more than the cores, as many tests wait for a server
TASKS = {
    "demo": ("local", ["cosmos_memory_provider", "demo"]),
    "test": ("dev", ["pytest", f"--numprocesses={WORKERS}", "--dist=worksteal"]),
}


def environment(task: str, extra: str) -> Path:
    """The Python of an environment that has the project and `extra`, as pyproject.toml now describes them."""
    folder = ROOT / f".venv-{task}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    installed, wanted = folder / "installed.toml", (ROOT / "pyproject.toml").read_bytes()
    is_whole = installed.exists() and python.exists()
    if not is_whole or installed.read_bytes() != wanted:
        print(f"Installing into {folder.name}. This is needed once, and takes a minute or two.", flush=True)
        if not is_whole:  # what a failed try left may be another Python's
            venv.create(folder, with_pip=True, clear=True, symlinks=os.name != "nt")
        uv = shutil.which("uv")
        install = [uv, "pip", "install", f"--python={python}"] if uv else [python, "-m", "pip", "install"]
        subprocess.run([*install, "--quiet", "--editable", f".[{extra}]"], cwd=ROOT, check=True)
        installed.write_bytes(wanted)
    return python


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in TASKS:
        sys.exit(__doc__)
    extra, command = TASKS[arguments[0]]
    try:
        python = environment(arguments[0], extra)
    except subprocess.CalledProcessError:
        sys.exit("The installation failed: see above.")
    return subprocess.call([python, "-m", *command, *arguments[1:]], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
