"""Running `demo`, `chat` and `check` as a person would, in an empty folder and with models on the loopback."""

import io

import pytest

from cosmos_memory_provider.cli import main, opening
from doubles.fake_openai import FakeOpenAI
from doubles.fakes import WordEmbedder


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """Runs a command in this process, with a cheap embedder. Returns its status, and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(opening, "LocalEmbedder", WordEmbedder)
    for variable in ("XDG_DATA_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(variable, str(tmp_path / "data"))

    def run(*arguments, typed=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed.encode(errors="surrogateescape")), "utf-8"))
        status = main(list(map(str, arguments)))
        run.out, run.err = capsys.readouterr()
        return status, run.out + run.err

    return run


@pytest.fixture
def model(monkeypatch):
    """A chat model that the environment names."""
    with FakeOpenAI() as double:
        monkeypatch.setenv("OPENAI_BASE_URL", double.base_url)
        monkeypatch.setenv("OPENAI_CHAT_MODEL", "stand-in")
        yield double


def shown(label, output):
    """The text of each field with this label, in order."""
    fields = []
    for line in output.splitlines():
        if line.startswith(" " * 11):
            fields[-1][1].append(line[11:])
        elif line.startswith("  "):
            fields.append((line[:11].strip(), [line[11:]]))
    return ["\n".join(lines) for name, lines in fields if name == label]
