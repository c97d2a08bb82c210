"""The system's browser, driven by Playwright, and a scripted run that shows every part of the review page."""

import contextlib
import os
import shutil

from jumar.core.protocols.model import Price
from jumar.testing import ScriptedModel, call

CHROMIUM = shutil.which("chromium")
FIREFOX = os.environ.get("TEST_FIREFOX")
"""The path of a Firefox to use instead. scripts/test-firefox sets it."""
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-gpu",
]


@contextlib.contextmanager
def launch_browser(home):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        env = {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        if FIREFOX:  # this channel drives an unpatched Firefox, over WebDriver BiDi
            offline = {"network.dns.disabled": True, "network.proxy.type": 0}
            browser = playwright.firefox.launch(
                channel="moz-firefox", executable_path=FIREFOX, firefox_user_prefs=offline, env=env
            )
        else:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET, env=env)
        with contextlib.closing(browser):
            yield browser


def bank_model():
    """Fixes the bundled BankAccount project, and then does what one review asks."""

    def plan(done):
        steps = ["Find why three tests fail", "Refuse overdrafts in withdraw", "Credit the other account"]
        states = ["completed"] * done + ["in_progress", "pending", "pending"]
        return call(
            "TodoWrite", todos=[{"content": c, "status": s} for c, s in zip(steps, states, strict=False)]
        )

    def edit(old, new):
        return call("Edit", file_path="account.py", old_string=old, new_string=new)

    read, take = call("Read", file_path="account.py"), "        self.balance -= amount"
    refuse = '        if amount > self.balance:\n            raise ValueError("insufficient funds")\n'
    task = {"description": "Find the bugs", "prompt": "Why do the overdraft and transfer tests fail?"}
    steps = [
        [plan(0), call("Agent", subagent_type="Explore", **task)],
        [call("Grep", pattern="def (withdraw|transfer)"), read],
        "`withdraw` never looks at the balance, and `transfer` pays the money back to its sender.",
        ["Both bugs are in `account.py`. I will fix them one at a time.", plan(1), read],
        edit(take, refuse + take),
        [edit("self.deposit(amount)", "other.deposit(amount)"), plan(3)],
        "`withdraw` now refuses an overdraft, and `transfer` credits the other account.",
        edit("insufficient funds", "the balance is too low"),
        "The message now says what is wrong.",
    ]
    return ScriptedModel(steps, price=Price(3, 15, 0.3, 3.75))
