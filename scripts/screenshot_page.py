"""Screenshots of the review page, for scripts/screenshot-page."""

import os
import sys
import tempfile
from pathlib import Path

from PIL import Image

from jumar.options.config import SessionConfig
from support.browser import bank_model, launch_browser
from support.runs import UNITTEST, copy_example
from support.service import TOKEN, in_thread

out = Path(sys.argv[1])
out.mkdir(parents=True, exist_ok=True)
with tempfile.TemporaryDirectory(prefix="demo-") as scratch:
    root = Path(scratch)
    copy_example("bank_account", root / "bank")
    environ = {"PATH": os.environ["PATH"], "HOME": str(root / "home"), "JUMAR_HOME": str(root / "state")}
    options = SessionConfig(model=bank_model(), environ=environ, check=UNITTEST, memory=False)
    with in_thread(options, [root / "bank"]) as client, launch_browser(root) as browser:
        client.wait(client.start(prompt="Fix the failing tests in account.py", review=True))
        for name, width, height, scheme in [("desktop", 1280, 860, "light"), ("phone", 390, 844, "dark")]:
            page = browser.new_page(viewport={"width": width, "height": height}, color_scheme=scheme)
            page.goto(client.url)
            page.screenshot(path=out / f"{name}-sign-in.png")
            page.goto(f"{client.url}/#token={TOKEN}")
            page.wait_for_selector("nav li a")
            page.screenshot(path=out / f"{name}-list.png")
            page.click("nav li a")
            page.wait_for_selector(".diff")
            for tab in ("Changes", "Tests", "Timeline"):
                page.click(f"#tab-{tab}")
                if tab == "Timeline":
                    page.click(".delegated summary")
                    page.evaluate("scrollTo(0, 0)")
                page.mouse.move(0, 0)
                page.screenshot(path=out / f"{name}-{tab.lower()}.png", full_page=True)
Image.open(out / "desktop-timeline.png").convert("RGB").quantize(96).save(out / "docs.png", optimize=True)
