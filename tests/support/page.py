"""Steps that the review page's tests share."""

import contextlib
import os
from unittest import mock

import pytest

from jumar.frontends.cli.main import main
from jumar.testing import ScriptedModel
from support.browser import CHROMIUM, FIREFOX
from support.service import TOKEN, in_thread

expect = pytest.importorskip("playwright.sync_api").expect
BROWSER_MARKS = [
    pytest.mark.skipif(not (CHROMIUM or FIREFOX), reason="chromium is not installed"),
    pytest.mark.xdist_group("browser"),
]


def serving(harness, model, config=None, **options):
    """`config` has the fields of `ServiceConfig`."""
    model = model if isinstance(model, ScriptedModel) else ScriptedModel(model)
    options = harness.options(model, memory=False, **options)
    return in_thread(options, [harness.project], agrees_to_start=True, **config or {})


def visit(page, client, run):
    page.goto(f"{client.url}/#token={TOKEN}")
    switch_to(page, run)


def switch_to(page, run):
    page.locator(f"nav a[href$='{run['id']}']").press("Enter")
    expect(page.locator(".facts")).to_contain_text(f"run {run['id'][:8]}")


def show(harness, *arguments):
    with mock.patch.dict(os.environ, harness.environ, clear=True), contextlib.chdir(harness.project):
        return main(["show", *map(str, arguments)])


def open_saved(page, harness, id):
    file = harness.project.parent / "run.html"
    assert show(harness, id, "--html", file) == 0
    page.goto(file.as_uri())
    return file.read_text()


def all_text(page):
    """With every tab visited and everything unfolded."""
    for name in ("Tests", "Changes", "Timeline"):
        page.locator(f"#tab-{name}").dispatch_event("click")
        page.wait_for_function(
            """() => {
                const shut = document.querySelectorAll("details:not([open])");
                shut.forEach((each) => { each.open = true; each.dispatchEvent(new Event("toggle")); });
                return !shut.length;
            }"""
        )
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
    return page.locator("main").text_content()
