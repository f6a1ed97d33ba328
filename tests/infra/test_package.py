"""What azd would upload: the hooks of azure.yaml are run on a copy of the repository, and the result is started."""

import shlex
import shutil
import sys
import tomllib
import zipfile

import pytest
import yaml

from doubles.fake_cosmos import KEY

from .tools import ROOT, run

SERVICES = yaml.safe_load((ROOT / "azure.yaml").read_text())["services"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LIBRARY = ROOT / "cosmos_memory_provider"


@pytest.fixture
def clone(tmp_path):
    for folder in (LIBRARY.name, "infra", SERVICES["worker"]["project"], SERVICES["web"]["project"]):
        shutil.copytree(ROOT / folder, tmp_path / "clone" / folder, ignore=shutil.ignore_patterns("dist", "*_env"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path / "clone")
    return tmp_path / "clone"


def packaged(clone, name):
    service = SERVICES[name]
    _, *arguments = shlex.split(service["hooks"]["prepackage"]["posix"]["run"])
    done = run(sys.executable, "-S", *arguments, cwd=clone / service["project"])  # -S: with nothing installed
    assert done.returncode == 0, done.stderr
    return clone / service["project"] / service["dist"]


def files(folder):
    found = (each for each in folder.rglob("*") if each.is_file() and "__pycache__" not in each.parts)
    return {each.relative_to(folder).as_posix() for each in found}


@pytest.mark.parametrize(
    ("name", "start", "extras"),
    [
        ("worker", "import function_app; assert len(function_app.app.get_functions()) == 2", ["blob"]),
        ("web", "from app import app", ["console", "blob"]),
        ("api", "import cosmos_memory_provider.api.app, cosmos_memory_provider.api.sign_in", ["api", "blob"]),
    ],
)
def test_a_package_holds_the_library_and_asks_for_its_dependencies(clone, cosmos, name, start, extras):
    package = packaged(clone, name)
    wanted = (package / "requirements.txt").read_text().splitlines()

    assert files(package / LIBRARY.name) == files(clone / LIBRARY.name)
    assert {each for each in zipfile.ZipFile(f"{package}.zip").namelist() if each[-1] != "/"} == files(package)
    assert {*PROJECT["dependencies"], *(r for e in extras for r in PROJECT["optional-dependencies"][e])} <= {*wanted}
    assert [each for each in wanted if not each[0].isalpha() or each.startswith(PROJECT["name"])] == []

    settings = {"COSMOS_ENDPOINT": cosmos.url, "COSMOS_KEY": KEY, "FOUNDRY_ENDPOINT": cosmos.url}  # none is called
    settings |= {"FOUNDRY_API_KEY": "key", "CHAT_MODEL": "chat", "EMBEDDING_MODEL": "embedding"}
    script = f"{start}; import cosmos_memory_provider as library; print(library.__file__)"
    done = run(sys.executable, "-c", script, cwd=package, WEBSITE_AUTH_ENABLED="True", **settings)
    assert done.stdout.startswith(str(package)), done.stderr


def test_keys_memories_and_leftovers_stay_behind(clone):
    clean = files(packaged(clone, "worker"))
    for name in (".env", "local.settings.json", "memory.db", "memory.db-wal", "own/pyvenv.cfg", "dist/app/stale.py"):
        (clone / "functions" / name).parent.mkdir(exist_ok=True)
        (clone / "functions" / name).write_text("private")

    assert files(packaged(clone, "worker")) == clean


def test_a_folder_that_is_no_app_is_refused(clone):
    done = run(sys.executable, "infra/package.py", LIBRARY.name, cwd=clone)

    assert (done.returncode, "has no requirements.txt" in done.stderr) == (2, True)
    assert not (clone / LIBRARY.name / "dist").exists()
