"""The manual's examples run, and its links lead somewhere, and its API reference is up to date."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from doubles.fake_openai import FakeOpenAI

from . import api_reference

ROOT = Path(__file__).parent.parent
DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *DOCS, *sorted((ROOT / "samples").rglob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.relative_to(ROOT)}:{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M), 1)
]
RUNNER = """
import ast, asyncio, sys
result = eval(compile(sys.stdin.buffer.read(), "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))
if result is not None:
    asyncio.run(result)
"""


@pytest.mark.parametrize("source", EXAMPLES)
def test_an_example_runs(source, tmp_path):
    """One that starts with `# fragment` needs an account or the reader's own objects, so only its imports run."""
    if source.startswith("# fragment"):
        imports = [node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]
        source = "\n".join(map(ast.unparse, imports))

    with FakeOpenAI() as model:
        settings = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "key", "PYTHONUTF8": "1"}
        done = subprocess.run(
            [sys.executable, "-c", RUNNER],
            input=source.encode(),
            cwd=tmp_path,
            env=os.environ | settings,
            capture_output=True,
        )

    assert done.returncode == 0, done.stderr.decode()


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    paths = [page.relative_to(ROOT).as_posix() for page in DOCS]

    assert [path for path in paths if f"({path})" not in readme] == []


def test_the_api_reference_is_up_to_date():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.page(), "Run `python -m tests.api_reference`."
