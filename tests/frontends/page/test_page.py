"""The review page in a real browser, served and saved."""

import json
import re
from unittest import mock

import msgspec
import pytest

import jumar
from jumar import events as ev
from jumar.checkpoints.stores import JournalRepository
from jumar.core.log import EventLog
from jumar.core.types.checks import Judgement
from jumar.core.types.evidence import CodeFinding, Evidence
from jumar.core.types.messages import Message, ToolCall, ToolResult, Usage
from jumar.frontends.page.document import build_page
from jumar.testing import ScriptedModel, call
from support.browser import bank_model
from support.history import bash, put
from support.page import BROWSER_MARKS, all_text, expect, open_saved, serving, show, visit
from support.runs import UNITTEST, copy_example, write
from support.service import TOKEN

pytestmark = BROWSER_MARKS

MARKUP = "<img src=x onerror=alert(1)><b>"
CLOSING = "</script><!--<script>alert(2)</script>"


def test_a_review_is_read_revised_and_approved_by_keyboard(page, harness, project):
    copy_example("bank_account", project)
    with serving(harness, bank_model(), check=UNITTEST) as client:
        run = client.wait(client.start(prompt="Fix the account.", review=True))
        page.goto(client.url)
        page.get_by_label("Token").fill("a-wrong-token")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("The service refused that token.")
        page.keyboard.insert_text(TOKEN)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Fix the account. Waiting for you").press("Enter")

        expect(page.locator(".line.removed")).to_have_text("-        self.deposit(amount)")
        expect(page.locator(".line.removed")).to_have_attribute("data-old", "21")
        figures, report = page.locator(".figures").text_content(), run["report"]
        assert "5 of 52 of 5 before" in figures and f"${report['cost']:.4f}" in figures
        assert f"Tokens{sum(report['usage'].values()):,}" in figures
        page.get_by_role("tab", name="Changes").press("ArrowRight")
        expect(page.locator("tbody tr").first).to_have_text(re.compile("FailedPassed$"))
        page.keyboard.press("Home")
        expect(page.locator(".side")).to_have_text(re.compile(r"Plan3 of 3.*SubagentsExploreDone"))
        page.locator(".delegated > details > summary").press("Enter")
        expect(page.locator(".delegated .is-call .name")).to_have_text(["Grep", "Read"])

        page.get_by_role("button", name="Revise").press("Enter")
        expect(page.get_by_role("alert")).to_have_text("Say what should change.")
        page.keyboard.insert_text("Word it better.")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator(".question")).to_contain_text("now says what is wrong")
        page.get_by_role("tab", name="Changes").press("Enter")
        expect(page.locator(".diff")).to_contain_text("the balance is too low")
        page.get_by_role("button", name="Approve").press("Enter")
        expect(page.locator(".state")).to_have_text("Verified, but the evidence is unknown")
        expect(page.locator("nav .badge")).to_have_text("Verified, but the evidence is unknown")
        assert client.view(run)["verdict"] == "verified"
        served = all_text(page).partition("Tests passing")[2]

    html = open_saved(page, harness, run["id"])
    assert all_text(page).partition("Tests passing")[2] == served and TOKEN not in html


def test_markup_stays_text_and_a_denied_file_stays_unseen_on_a_phone(page, harness, project):
    write(project, {"vault": "unseen-content\n"})
    harness.environ["MY_API_KEY"] = key = "dummy-0123456789-dummy"
    steps = [
        [
            f"`{MARKUP}` {CLOSING}",
            put(f"{MARKUP}.txt", f"{CLOSING}\n{'wide' * 100}\n"),
            call(MARKUP, a=MARKUP),
        ],
        [
            call("TodoWrite", todos=[{"content": MARKUP, "status": "completed"}]),
            call("Read", file_path="vault"),
        ],
        bash(f"cat ./*.txt; for f in v*; do echo more >> $f; done # \u202e {key}"),
        MARKUP,
    ]
    page.set_viewport_size({"width": 360, "height": 720})
    flags = {"disallowed_tools": ["Read(./vault)"], "permission_mode": "bypassPermissions"}
    with serving(harness, steps, **flags) as client:
        run = client.wait(client.start(prompt=f"{MARKUP} {CLOSING}"))
        visit(page, client, run)
        expect(page.locator("#tab-Changes .count")).to_have_text("2")
        assert TOKEN not in page.url and not page.locator("nav").is_visible()
        for saved in (False, True):
            html = open_saved(page, harness, run["id"]) if saved else ""
            text = all_text(page)
            assert f"{MARKUP}.txt" in text and f"+{CLOSING}" in text and f"Result{CLOSING}" in text
            assert "\\u202e" in text and "vault(not shown: reading it is denied)" in text
            assert "unseen-content" not in text + html and key not in html
            assert page.locator("img, b, script").count() == 0
        policy = client.get(f"{client.url}/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_a_broken_stream_resumes_from_its_last_event_and_a_call_is_denied(page, harness, project):
    asked = []

    def cut_the_first(route):
        asked.append(route.request.headers["last-event-id"])
        if len(asked) == 1:  # it breaks off in the middle of a frame
            return route.fulfill(body=f"{whole}event: status\ndata: {json.dumps(run)}\n\nid: 9\ndata: {{")
        return route.abort() if len(asked) == 2 else route.continue_()

    steps = [["First.", bash("until [ -e go ]; do sleep 0.05; done")], put("a", "x"), "Last."]
    with serving(harness, steps, allowed_tools=["Bash"], permission_mode="default") as client:
        run, whole = client.start(prompt="Go."), ""
        for id, name, data in client.frames(run):
            whole += f"event: {name}\ndata: {json.dumps(data)}\n\n" if id else ""
            if name == "model_replied":
                break
        page.route("**/events*", cut_the_first)
        visit(page, client, run)
        expect(page.locator(".is-call .badge")).to_have_text("Running")
        (project / "go").touch()
        expect(page.locator(".question .line.added")).to_have_text("+x")
        page.get_by_role("button", name="Deny", exact=True).click()
        expect(page.locator(".is-end")).to_contain_text("Denied")
        page.unroute("**/events*")
        assert asked[:3] == ["0", str(id), str(id)] and not (project / "a").exists()
        expect(page.locator(".is-text")).to_have_text(["First.", "Last."])
        expect(page.locator(".problem")).to_be_empty()

        client.ok("POST", f"/runs/{run['id']}/rewind", json={"checkpoint": id})
        expect(page.locator(".is-text")).to_have_text(["First."])


def test_of_10000_events_only_the_latest_are_drawn_and_the_rest_are_within_reach(page, harness, project):
    stores, id = JournalRepository(project.parent / "state"), "3f0c8a1e-5d2b-4c7a-9e61-2b8d4f6a0c93"
    log = EventLog(mock.Mock(append=lambda _: None))
    log.record(ev.SessionStarted(id, "1", str(project), "scripted/model", "", "none", "default", "", ()))
    log.record(ev.TurnStarted("Go on and on."))
    for n in range(3333):
        message = Message("assistant", (ToolCall(f"c{n}", "Bash", {"command": f"echo {n}"}),))
        log.record(ev.ModelReplied(message, "tool_calls", Usage(2, 1), "scripted/model", "work", 0.1))
        log.record(ev.ToolStarted(f"c{n}"))
        log.record(ev.ToolFinished(ToolResult(f"c{n}", str(n))))
    stores.create("json", id, str(project), log.events).close()
    open_saved(page, harness, id)
    expect(page.locator(".figures")).to_contain_text("Tokens9,999")
    expect(page.locator(".figures")).to_contain_text("Costunknown")
    expect(page.locator(".subject").last).to_have_text("echo 3332")
    assert page.locator("*").count() < 2000
    page.get_by_role("button", name="Show earlier steps").press("Enter")
    expect(page.locator(".subject").first).to_have_text("echo 2883")


def test_html_goes_to_stdout_and_a_bad_place_is_refused(harness, capfd):
    id = jumar.run("Go.", harness.options(ScriptedModel(["Done."]), memory=False)).session_id
    for arguments in (["--html"], ["--html", id[:8]]):
        assert show(harness, *arguments) == 0 and capfd.readouterr().out.startswith("<!doctype html>")
    for unfit in ("no/such/directory.html", "."):
        assert show(harness, "--html", unfit) == 2
    assert "cannot be written: No such file" in capfd.readouterr().err


@pytest.mark.parametrize("changed_later", [False, True])
def test_evidence_is_shown_as_text_and_marks_the_diff_until_files_change(page, tmp_path, changed_later):
    untested, unnoticed = CodeFinding("a.py", 2, 2), CodeFinding("a.py", 1, 1, MARKUP)
    evidence = Evidence("covered", CLOSING, untested=(untested,), unnoticed=(unnoticed,))
    ending = ev.TurnEnded("done", "", Judgement("verified", "It passed.", evidence=evidence))
    events = msgspec.to_builtins([ev.TurnStarted("Go."), ev.EvidenceGathered(evidence), ending])
    if changed_later:
        events.append({"type": "files_changed", "author": "user", "deltas": [{"name": "a.py"}]})
    saved = {
        "run": {"id": "1", "title": "Go.", "workspace": "/"},
        "events": [event | {"id": at + 1, "parent": at, "at": 1} for at, event in enumerate(events)],
        "files": [{"path": "a.py", "kind": "added", "diff": "@@ -0,0 +1,2 @@\n+one\n+two\n"}],
    }
    (tmp_path / "run.html").write_text(build_page(saved)[0])
    page.goto((tmp_path / "run.html").as_uri())
    expect(page.locator(".state .badge.wait")).to_have_text("Verified, but only covered")
    text = all_text(page)
    assert f"a.py:1 {MARKUP}" in text and CLOSING in text and not page.locator("main img").count()
    marked = page.locator(".line.untested").all_text_contents()
    assert marked == ([] if changed_later else ["+twono test runs this"])
