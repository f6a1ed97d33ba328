"""Tables and progress show users' text as it is, in a pipe and on a terminal."""

import io
import sys

import pytest

from cosmos_memory_provider.cli.output import Progress, complain, print_table

ID = "m18f46f124ec1318d643651"
TEXTS = [
    "[bold]tea[/bold] [/oops] :smile: \\[x] https://example.com 42",
    "東京に住む。" * 40,
    "x" * 500,
    "नमस्ते 👩‍👩‍👧 e\u0301",
]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def narrow_and_colourful(monkeypatch):
    for name, value in {"COLUMNS": "20", "FORCE_COLOR": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)


def test_a_piped_table_has_each_row_whole_on_one_line(capsys):
    print_table(["ID", "TEXT"], [(ID, text) for text in TEXTS])
    assert capsys.readouterr().out.splitlines() == [f"{'ID':<25}TEXT", *(f"{ID}  {text}" for text in TEXTS)]


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_a_narrow_terminal_wraps_the_text_and_loses_nothing(monkeypatch, text):
    monkeypatch.setattr("sys.stdout", terminal := Terminal())
    print_table(["ID", "TEXT"], [(ID, text)])
    _, *lines = terminal.getvalue().splitlines()
    assert lines[0].startswith(ID) and max(map(len, lines)) <= 55
    assert "".join(line[25:] for line in lines).replace(" ", "") == text.replace(" ", "")


def test_progress_on_a_terminal_leaves_standard_output_and_messages_alone(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr("sys.stderr", terminal := Terminal())
        with Progress() as progress:
            progress.show("[red]3 :smile:")
            sys.stdout.write("a record\n")
            complain(TEXTS[0])
    assert capsys.readouterr().out == "a record\n"
    assert "[red]3 :smile:" in terminal.getvalue() and TEXTS[0] in terminal.getvalue()


def test_quick_work_leaves_nothing_in_a_log(capsys):
    with Progress() as progress:
        progress.show("Working")
    assert capsys.readouterr() == ("", "")
