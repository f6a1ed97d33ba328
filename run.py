"""Run the demo or the tests in an environment of their own, which is made on first use, by uv if you have it.

python3 run.py demo
python3 run.py test [pytest arguments]
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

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
    if not installed.exists() or installed.read_bytes() != wanted:
        print(f"Installing into {folder.name}. This is needed once, and takes a minute or two.", flush=True)
        venv.create(folder, with_pip=True)
        uv = shutil.which("uv")
        install = [uv, "pip", "install", f"--python={python}"] if uv else [python, "-m", "pip", "install"]
        subprocess.run([*install, "--quiet", "--editable", f".[{extra}]"], cwd=ROOT, check=True)
        installed.write_bytes(wanted)
    return python


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036  # this runs before anything has checked
        sys.exit("This project needs Python 3.11 or later.")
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
