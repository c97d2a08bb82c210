"""What the manual points at exists: pages, headings, files of the repository and variables."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/jumar"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PARTS = "|".join(part.name for part in PACKAGE.iterdir() if part.is_dir())
OUR_PATH = re.compile(
    r"(?<![\w/.-])(?:\./)?("
    r"(?:scripts|benchmarks|src/jumar)/[\w./*-]*[\w*]"
    rf"|(?:{PARTS}|tests/\w+)/[\w/]+\.py)"
)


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
    paths = OUR_PATH.findall(code(page))
    assert [path for path in paths if not [*ROOT.glob(path), *PACKAGE.glob(path)]] == []


def test_the_readme_leads_to_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in listed] == []


def test_the_variables_of_ours_that_are_named_are_read():
    source = "\n".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    named = {name for page in PAGES for name in re.findall(r"\bJUMAR_[A-Z_]+", code(page))}
    assert "JUMAR_HOME" in named
    assert [name for name in named if name not in source] == []
