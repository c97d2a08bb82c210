"""What a reviewer does on the page: starts a run, reads a long diff, leaves, comes back, and answers."""

import re

from jumar.testing import ScriptedModel, call
from support.history import bash, put
from support.model_server import ModelServer
from support.page import BROWSER_MARKS, expect, open_saved, serving, switch_to, visit
from support.questions import QUESTIONS, TOLD
from support.runs import UNITTEST, eventually, repository, write
from support.service import TOKEN, HeldModel, user_text

pytestmark = BROWSER_MARKS

UNASKED = {"permission_mode": "bypassPermissions"}
REPLY = """# Title

3. **bold** and `code`
4. [docs](https://example.test/a) [trap](javascript:alert(1)) [file](file:///etc/passwd)

![chart](https://example.test/secret.png) <img src=x onerror=alert(2)>

| Name | Count |
|---|--:|
| one | 1 |

```
<b>kept</b>
```
"""
TEST = """import unittest
class Test(unittest.TestCase):
    def test_it(self):
        with open("tests.log", "a") as log:
            log.write("ran\\n")
        with open("value") as value:
            self.assertTrue(value.read().startswith("right"))
"""


def press(page, name):
    page.locator("button:visible", has_text=name).press("Enter")  # a search by role is slow in a long diff


def top_of(locator):
    return locator.evaluate("node => node.getBoundingClientRect().top")


def test_an_empty_list_starts_a_run_whose_markdown_is_safe_and_whose_errors_have_causes(page, harness):
    with serving(harness, [REPLY], {"models": ("anthropic/keyless",)}) as client:
        page.goto(f"{client.url}/#token={TOKEN}")
        page.get_by_label("Task").fill("Report.")
        page.reload()
        expect(page.get_by_label("Task")).to_have_value("Report.")
        expect(page.get_by_label("Directory")).to_have_value(str(harness.project))
        page.get_by_label("Directory").fill("nowhere")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("'nowhere' is not a directory")
        page.get_by_label("Directory").fill(".")
        page.get_by_label("Review the work").uncheck()
        press(page, "Start")
        expect(page.locator(".is-end")).to_be_visible()
        (run,) = client.ok("GET", "/runs")["runs"]

        page.get_by_role("link", name="New run").press("Enter")
        expect(page.get_by_label("Task")).to_be_focused()
        page.keyboard.insert_text("Try it.")
        page.get_by_label("Model").select_option("anthropic/keyless")
        press(page, "Start")
        expect(page.locator(".outcome")).to_contain_text("ANTHROPIC_API_KEY")

        switch_to(page, run)
        live = page.locator(".is-text").inner_html()
    open_saved(page, harness, run["id"])
    reply = page.locator(".is-text")
    assert reply.inner_html() == live
    assert reply.locator("h3, ol[start='3'] strong, td, pre").all_text_contents() == [
        *("Title", "bold", "one", "1", "<b>kept</b>\n")
    ]
    links = reply.locator("a[rel~=noopener]").evaluate_all("links => links.map((link) => link.href)")
    assert links == ["https://example.test/a", "https://example.test/secret.png"]
    assert reply.locator("a").count() == 2 and not reply.locator("img, b").count()
    expect(reply).to_contain_text("docs (example.test) [trap](javascript:alert(1))")


def test_a_3000_line_diff_is_whole_and_the_reader_keeps_text_place_and_focus(page, harness, project):
    write(project, {"big.txt": "".join(f"old {n:04} {'x' * 66}\n" for n in range(1500))})
    rewrite = bash("sed -i s/old/new/ big.txt; ln -s big.txt link; echo hi > 'lo\u200bgin.py'")
    insert_above = bash("seq 40 > a.txt; sed -i '1i first' big.txt")
    model = HeldModel(["Hello.", rewrite, "Rewritten.", insert_above, "Revised."])
    model.open.set()
    big, feedback = page.locator(".file:has(.row:nth-child(99))"), page.locator("textarea")
    with serving(harness, model, **UNASKED) as client:
        other = client.wait(client.start(prompt="Greet."))
        run = client.wait(client.start(prompt="Rewrite.", review=True))
        visit(page, client, run)
        expect(page.locator(".file > summary")).to_have_text(
            ["big.txt+1,500−1,500", "linkAddedSymlink+1", "lo\\u200bgin.pyAddedInvisible character+1"]
        )
        expect(page.locator(".totals")).to_contain_text("3 files under review+1,502−1,5001 symlink1 name")

        feedback.fill("Add a first line.")
        page.reload()
        expect(feedback).to_have_value("Add a first line.")
        press(page, "Show more")
        expect(page.locator(".row:focus")).to_contain_text("-old 0999")
        expect(page.locator(".row:focus")).to_be_in_viewport()
        assert big.locator(".added").count() == big.locator(".removed").count() == 1500

        line, top = page.locator(".row:focus"), top_of(page.locator(".row:focus"))
        switch_to(page, other)
        page.evaluate("history.back()")
        assert abs(top_of(line) - top) < 2 and feedback.input_value() == "Add a first line."
        for name in ("Timeline", "Changes"):
            page.locator(f"#tab-{name}").dispatch_event("click")
        page.locator(".call button").first.dispatch_event("click")
        expect(feedback).to_be_in_viewport()
        press(page, "Back to where you were")
        assert abs(top_of(big.locator(".row:nth-child(1001)")) - top) < 2

        model.open.clear()
        press(page, "Revise")
        eventually(lambda: model.waiting)
        expect(page.locator(".state")).to_contain_text("Running")
        page.locator("#tab-Changes").click()
        reading = big.locator(".row:has([data-new='701'])").element_handle()
        reading.evaluate(
            "node => { node.tabIndex = -1; node.focus(); node.scrollIntoView({block: 'center'}); }"
        )
        top = top_of(reading)
        model.open.set()
        expect(page.locator(".totals")).to_contain_text("4 files under review+1,543−1,500")
        expect(page.locator(".row:focus")).to_contain_text("+new 0700")
        assert abs(top_of(reading) - top) < 2 and reading.query_selector("[data-new='702']")
        assert feedback.input_value() == ""

    open_saved(page, harness, run["id"])
    expect(big.locator(".counts")).to_have_text("+1,501−1,500")
    press(page, "Side by side")
    press(page, "Show more")
    assert "+new 1499" in big.locator(".row").last.text_content()
    assert re.match("-old 0000.*\\+first", big.locator(".row").nth(1).text_content())


def test_answers_take_effect_while_files_change_and_each_review_shows_its_own_diff(page, harness, project):
    write(project, {"test_it.py": TEST, "value": "wrong\n", ".gitignore": "node_modules/\n__pycache__/\n"})
    repository(project)
    commit = "git -c user.name=t -c user.email=t@example.com commit -qm second --allow-empty"
    steps = [put("notes", "a\n"), "I give up.", "Still.", bash("echo right > value"), "Fixed."]
    steps += [bash(f"echo b > second; mkdir node_modules; echo c > node_modules/c; {commit}"), "Second."]
    model = HeldModel(steps)
    model.open.set()
    card, paths = page.locator(".question"), page.locator(".file .path")
    with serving(harness, model, check=UNITTEST, check_rounds=1, **UNASKED) as client:
        run = client.wait(client.start(prompt="Fix it.", review=True))
        visit(page, client, run)
        expect(page.locator(".question.failed h2 .badge.bad")).to_have_text("Failed")
        expect(card.locator(".primary")).to_have_text("Revise")

        write(project, {"mine": "the user's\n"})
        page.get_by_label("Feedback").fill("Write right.")
        press(page, "Revise")
        expect(card.locator("h2 .badge.wait")).to_have_text("Verified, but the evidence is unknown")
        assert "Write right." in user_text(model.requests[-1])

        write(project, {"value": "right, says the user\n"})
        press(page, "Approve")
        expect(card).to_contain_text(
            "Asked again, because these files changed while the review waited: value"
        )
        expect(page.locator(".is-question .badge")).to_have_text(
            ["Sent back", "Approved, but asked again", "Not answered"]
        )
        page.locator("#tab-Changes").click()
        expect(page.locator(".files")).to_contain_text("+right, says the user")
        press(page, "Approve")
        expect(page.locator(".state")).to_contain_text("Verified")

        client.say(run, "Go on.")
        run = client.wait(run)
        switch_to(page, run)
        page.locator("#tab-Changes").click()
        expect(paths.filter(has_text="second")).to_be_visible()
        expect(page.locator(".totals")).to_contain_text("under review")
        assert "value" not in paths.all_text_contents()
        press(page, "Whole run")
        expect(paths.filter(has_text="value")).to_be_visible()

        write(project, {"mine": "the user's, again\n"})
        press(page, "Deny and undo")
        expect(page.locator(".outcome")).to_contain_text("node_modules")
        expect(page.locator(".outcome")).to_contain_text("HEAD")
        expect(page.locator(".figures")).to_contain_text("before the work")
        assert not (project / "second").exists() and (project / "mine").read_text() == "the user's, again\n"


def test_a_review_that_was_answered_elsewhere_or_has_expired_says_so(page, harness, project):
    with serving(harness, [put("a", "x"), "Done."], **UNASKED) as client:
        run = client.wait(client.start(prompt="Go.", review=True))
        visit(page, client, run)
        expect(page.locator(".totals")).to_contain_text("1 file under review")
        page.route("**/events*", lambda route: route.abort())  # or the page would soon learn of the answer
        with ModelServer([]) as server:
            assert harness.json("answer", run["id"], "approve", server=server)[0] == 0
        press(page, "Deny and undo")
        expect(page.get_by_role("alert")).to_contain_text("already answered")
        page.unroute("**/events*")
        expect(page.locator(".question")).to_contain_text(re.compile("was not sent.*already answered"))
        assert (project / "a").exists()

    with serving(harness, [put("b", "x"), "Done."], {"answer_seconds": 0.01}, **UNASKED) as client:
        run = client.start(prompt="Go.", review=True)
        eventually(lambda: client.view(run)["status"] == "ended")
        visit(page, client, run)
        expect(page.locator("nav .badge").first).to_have_text("Expired")
        for saved in (False, True):
            if saved:
                open_saved(page, harness, run["id"])
            expect(page.locator(".state")).to_have_text("Expired")
            expect(page.locator(".is-question")).to_have_text("Accept this work?Nobody answered in time")
            expect(page.locator(".outcome")).to_contain_text("Nobody answered in time")


def test_the_models_questions_are_a_form(page, harness):
    model = ScriptedModel([call("AskUserQuestion", questions=QUESTIONS), "Done."])
    with serving(harness, model) as client:
        visit(page, client, client.wait(client.start(prompt="Design it.")))
        answer = page.get_by_role("button", name="Answer", exact=True)  # the bar's button has the word too
        answer.press("Enter")
        expect(page.get_by_role("alert").filter(has_text="Choose an option")).to_be_visible()
        page.get_by_label("Postgres").check()
        page.get_by_label("Auth").check()
        page.get_by_label("In your own words").last.fill("Export")
        answer.press("Enter")
        expect(page.get_by_text("Postgres; Auth, Export")).to_be_attached()
        eventually(lambda: len(model.requests) == 2)
    assert user_text(model.requests[-1]).endswith(TOLD)
