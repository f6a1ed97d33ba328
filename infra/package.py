"""Make an app's folder deployable: `python infra/package.py functions` writes dist/app/ and dist/app.zip inside it.

Azure builds from the uploaded folder alone, and the library is on no package index. So its source is copied in, and
the line of requirements.txt that points at this repository gives way to the library's own dependencies.
"""

import argparse
import re
import shutil
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIBRARY = ROOT / "cosmos_memory_provider"
_THIS_REPOSITORY = re.compile(r"(?:-e\s+)?\.\.[./]*(?:\[(?P<extras>.*)\])?")
# Hidden files and local settings may hold keys, and a SQLite file holds somebody's memory.
_PRIVATE = shutil.ignore_patterns(".*", "*.env", "local.settings.json", "*.db", "*.db-*", "dist", "__pycache__")


def package(app: Path) -> Path:
    """Returns the zip file. Nothing of an earlier package survives."""
    staged = app / "dist" / "app"
    if staged.exists():
        shutil.rmtree(staged)
    shutil.copytree(app, staged, ignore=_left_out)
    shutil.copytree(LIBRARY, staged / LIBRARY.name, ignore=_left_out)
    lines = (app / "requirements.txt").read_text(encoding="utf-8-sig").splitlines()
    (staged / "requirements.txt").write_text("".join(f"{each}\n" for each in _requirements(lines)), encoding="utf-8")
    return Path(shutil.make_archive(str(staged), "zip", staged))


def _left_out(folder: str, names: list[str]) -> set[str]:
    environments = {name for name in names if Path(folder, name, "pyvenv.cfg").exists()}
    return _PRIVATE(folder, names) | environments


def _requirements(lines: list[str]) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = list(project["dependencies"])
    for line in (re.sub(r"(?:^|\s)#.*", "", each).strip() for each in lines):
        if library := _THIS_REPOSITORY.fullmatch(line):
            for extra in re.findall(r"[\w-]+", library["extras"] or ""):
                wanted += project["optional-dependencies"][extra]
        elif line:
            wanted.append(line)
    return list(dict.fromkeys(wanted))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("app", type=Path, help="the app's folder, such as functions or samples/web")
    app = parser.parse_args().app.resolve()
    if not (app / "requirements.txt").is_file():
        parser.error(f"{app} has no requirements.txt. Name an app's folder, such as functions or samples/web.")
    print(package(app))


if __name__ == "__main__":
    main()
