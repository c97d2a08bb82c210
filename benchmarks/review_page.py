"""How the review page's CPU time grows with a run's length: python benchmarks/review_page.py

The service runs a scripted model while Chromium follows it. The page is then opened anew, and as a file.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from jumar.frontends.page.document import export_page
from jumar.options.config import SessionConfig
from jumar.storage.archive import SessionArchive
from jumar.testing import ScriptedModel, call
from support.browser import launch_browser
from support.service import TOKEN, in_thread

CALLS_A_REPLY = 30


def busy_until_the_end(browser, url):
    """The milliseconds of CPU that the page's main thread took, and the elements that it has."""
    page = browser.new_page()
    meter = page.context.new_cdp_session(page)
    meter.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.goto(url)
    if "#token" in url:
        page.locator("nav li a").first.dispatch_event("click")
    page.wait_for_selector(".state .badge:text('Unverified')", timeout=600_000)
    metrics = {metric["name"]: metric["value"] for metric in meter.send("Performance.getMetrics")["metrics"]}
    elements = page.locator("*").count()
    if (latest := page.locator("button.more:text('latest')")).is_visible():
        latest.click()
    page.wait_for_selector(".is-end")
    page.close()
    return metrics["TaskDuration"] * 1000, elements


def measure(browser, root, replies):
    (root / "project").mkdir(parents=True)
    for number in range(CALLS_A_REPLY):
        (root / f"project/f{number}").write_text("a line\n" * replies)
    environ = {"PATH": os.environ["PATH"], "HOME": str(root), "JUMAR_HOME": str(root / "state")}
    steps = [
        [call("Read", file_path=f"f{m}", offset=n + 1, limit=1) for m in range(CALLS_A_REPLY)]
        for n in range(replies)
    ]
    model = ScriptedModel([*steps, "Done."], context_window=10**7)
    options = SessionConfig(model=model, environ=environ, memory=False)
    with in_thread(options, [root / "project"]) as client:
        run, url = client.start(prompt="Look around."), f"{client.url}/#token={TOKEN}"
        found = {"followed": busy_until_the_end(browser, url), "opened": busy_until_the_end(browser, url)}
    with SessionArchive(environ).read(run["id"]) as past:
        began = time.process_time()
        (root / "run.html").write_text(export_page(past, environ))
        print(f"{len(past.events):,} events, saved in {time.process_time() - began:.2f} s of CPU")
    return found | {"as a file": busy_until_the_end(browser, (root / "run.html").as_uri())}


with tempfile.TemporaryDirectory() as scratch, launch_browser(scratch) as browser:
    short, long = (measure(browser, Path(scratch, str(replies)), replies) for replies in (11, 110))
for way, (cost, elements) in long.items():
    base = short[way][0]
    print(f"{way}: {base:.0f} ms, then {cost:.0f} ms ({cost / base:.1f} times), with {elements:,} elements")
