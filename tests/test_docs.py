"""The manual's links, paths and variables exist, and its Python examples run."""

import base64
import itertools
import os
import re
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support.model_server import ModelServer, call

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/jumar"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PARTS = "|".join(part.name for part in PACKAGE.iterdir() if part.is_dir())
OUR_PATH = re.compile(
    r"(?<![\w/.-])(?:\./)?("
    r"(?:scripts|benchmarks|src/jumar)/[\w./*-]*[\w*]"
    rf"|(?:{PARTS}|tests/\w+)/[\w/]+\.py)"
)
FIX_THE_SAMPLE = [
    call(
        "Edit",
        file_path="account.py",
        old_string="        self.balance -= amount",
        new_string="        if amount > self.balance:\n            raise ValueError\n"
        "        self.balance -= amount",
    ),
    call("Edit", file_path="account.py", old_string="self.deposit(", new_string="other.deposit("),
]


def spans(page):
    for block in MarkdownIt().enable("table").parse(page.read_text()):
        yield block
        yield from block.children or ()


def links(page):
    targets = (span.attrGet("href") or span.attrGet("src") for span in spans(page))
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """As GitHub makes them."""
    blocks = MarkdownIt().parse(page.read_text())
    titles = (blocks[at + 1].content for at, block in enumerate(blocks) if block.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def code(page):
    return "\n".join(span.content for span in spans(page) if span.type in ("code_inline", "fence"))


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []
    created = re.findall(r"```python\n# (\S+)", page.read_text())
    paths = [path for path in OUR_PATH.findall(code(page)) if path not in created]
    assert [path for path in paths if not [*ROOT.glob(path), *PACKAGE.glob(path)]] == []


def test_the_readme_leads_to_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in listed] == []


def test_the_variables_of_ours_that_are_named_are_read():
    source = "\n".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    named = {name for page in PAGES for name in re.findall(r"\bJUMAR_[A-Z_]+", code(page))}
    assert "JUMAR_HOME" in named
    assert [name for name in named if name not in source] == []


def python_examples():
    """Each `python` block in a user's page is a whole program. Fragments are marked `py`."""
    for page in PAGES:
        if page.parent.name != "internals":
            blocks = [span for span in spans(page) if span.type == "fence" and span.info == "python"]
            for number, block in enumerate(blocks, 1):
                yield pytest.param(block.content, id=f"{page.stem}-{number}")


@pytest.mark.parametrize("source", list(python_examples()))
def test_python_examples_run(source, project, environ, tmp_path):
    sample = files("jumar") / "examples" / "bank_account"
    shutil.copytree(str(sample), project, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    program = tmp_path / "example.py"
    program.write_text(source)

    first_reply = call("count_lines", path="account.py") if "count_lines" in source else FIX_THE_SAMPLE
    steps = itertools.chain([first_reply], itertools.repeat("Done."))
    with ModelServer(steps, pages={"/webhook": {}}) as server:
        variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{environ['PATH']}",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # ours are slow to load
            "WEBHOOK_URL": f"{server.url}/webhook",
            "JUMAR_WEBHOOK_SECRET": f"whsec_{base64.b64encode(bytes(32)).decode()}",
        }
        finished = subprocess.run(
            [sys.executable, program],
            cwd=project,
            env=environ | server.env("anthropic") | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    assert finished.returncode == 0, finished.stderr
    if ".verdict" in source:
        assert finished.stdout.startswith("verified")
    if "count_lines" in source:
        assert re.fullmatch(r"\d+ account.py\s*", server.results()[0])
    if "WEBHOOK_URL" in source:
        assert server.pages_asked.count("/webhook") == 2
