"""`.env` files as people really save them."""

import os
from pathlib import Path
from unittest.mock import patch

import pytest

from cosmos_memory_provider.cli.environment import load_env_file

WANTED = {"CHAT_MODEL": "chat", "COSMOS_KEY": "a+b/c=="}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """What loading this content adds to the environment."""
    monkeypatch.chdir(tmp_path)

    def run(content, *, named=True):
        Path(".env").write_bytes(content if isinstance(content, bytes) else content.encode())
        before = dict(os.environ)
        with patch.dict(os.environ):
            load_env_file(Path(".env") if named else None)
            return dict(os.environ.items() - before.items())

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(load, encoding, end):
    assert load(end.join(['CHAT_MODEL="chat"', "", "# Schlüssel", "COSMOS_KEY=a+b/c=="]).encode(encoding)) == WANTED


@pytest.mark.parametrize(
    "form",
    [
        *("  {} = {}  ", "export {}='{}'", '{}="{}" # why', "{}={} # why", "{}=\xa0{}"),
        *('$env:{} = "{}"', "{0}=old\n{0}={1}"),
    ],
)
def test_spellings_of_a_line(load, form):
    assert load("\n".join(form.format(*pair) for pair in WANTED.items())) == WANTED


def test_what_is_set_wins_unless_it_is_empty(load, monkeypatch):
    monkeypatch.setenv("CHAT_MODEL", "mine")
    monkeypatch.setenv("COSMOS_KEY", "")
    assert load("CHAT_MODEL=chat\nCOSMOS_KEY=${HOME}") == {"COSMOS_KEY": "${HOME}"}


@pytest.mark.parametrize(
    "line",
    [
        *(b"COSMOS_KEY: hush", b'COSMOS_KEY="hush', b"hush", b"COSMOS_KEY=hush\xe9", b"A=hush\0", b"SET A=hush"),
        *map(str.encode, ["A=“hush”", "A=hush\u200b", "\ufeffA=hush", '$env:A = "hush";']),
    ],
)
def test_a_bad_line_is_named_and_never_quoted(load, capsys, line):
    content = b"CHAT_MODEL=chat\n\n" + line
    with pytest.raises(ValueError, match="line 3") as raised:
        load(content)
    assert load(content, named=False) == {"CHAT_MODEL": "chat"}
    warning = capsys.readouterr().err
    assert "line 3" in warning and "hush" not in warning + str(raised.value)


def test_a_folder_called_env_is_passed_over_and_a_missing_file_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".env").mkdir()
    load_env_file(None)
    with pytest.raises(ValueError, match="no file"):
        load_env_file(Path("prod.env"))
