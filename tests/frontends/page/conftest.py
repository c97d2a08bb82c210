import re

import pytest

from support.browser import launch_browser


@pytest.fixture
def sandbox():
    return "none"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    """Not for the whole session: Playwright's event loop would be in the way of async tests."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    with launch_browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser.new_page()


@pytest.fixture
def page(tab):
    """It fails the test on a script's error, a breach of the policy, or a request to another place."""
    errors = []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "dialog": lambda dialog: (errors.append(dialog.message), dialog.dismiss()),
        "console": lambda message: message.text.startswith("Failed to load") or errors.append(message.text),
        "request": lambda r: re.match("file:|data:|http://127.0.0.1:", r.url) or errors.append(r.url),
    }
    for name, listener in listeners.items():
        tab.on(name, listener)
    tab.set_viewport_size({"width": 1280, "height": 800})
    yield tab
    tab.goto("about:blank")  # or it would go on asking a service that is gone
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)
    assert not errors
