"""A reviewer sees the whole diff under review, and every answer takes effect."""

import json
import re
from asyncio import sleep

from msgspec.structs import replace

import jumar
from jumar.checkpoints import diff
from jumar.frontends.page.document import export_page
from jumar.storage.archive import SessionArchive
from jumar.testing import ScriptedModel, call
from jumar.util.threads import run_sync
from support.runs import git, repository, write
from support.service import in_thread, user_text

APPENDING_CHECK = "echo ran >>test.log"


def bash(command):
    return call("Bash", command=command)


def files(client, run, scope="turn"):
    found = client.ok("GET", f"/runs/{run['id']}/diff", params={"scope": scope})["files"]
    return {file["path"]: file for file in found}


def post_answer(client, run, decision):
    path = f"/runs/{run['id']}/questions/{run['question']['id']}/answer"
    return client.post(path, json={"decision": decision})


def test_a_large_diff_is_whole_and_its_counts_are_true(serving, project, environ, monkeypatch):
    old, new = ("".join(f"{word} {n} {'x' * 70}\n" for n in range(1500)) for word in ("old", "new"))
    write(project, {"big.txt": old, "long.txt": "line\n" * 10})
    model = ScriptedModel(
        [bash("sed -i s/old/new/ big.txt; seq 9000 >long.txt; ln -s big.txt link"), "Done."]
    )
    with serving(model) as client:
        run = client.wait(client.start(prompt="Rename.", review=True))
        shown = files(client, run)
        big = shown["big.txt"]
        assert (big["added"], big["removed"], big["truncated"]) == (1500, 1500, False)
        assert re.sub(r"(?m)^(?:[^+].*|\+\+\+.*)\n|^\+", "", big["diff"]) == new
        assert shown["long.txt"]["diff"].endswith("+9000\n")
        assert big["diff"] in run["question"]["diff"] and shown == files(client, run, "run")
        assert "3 files, +10,501 -1,510" in run["question"]["reason"]
        with SessionArchive(environ).read(run["id"]) as stored:
            saved = json.loads(re.search(r'id="saved">(.*?)</script>', export_page(stored, {}))[1])
        assert saved["files"][0]["diff"] == big["diff"] and saved["files"][0]["added"] == 1500

        monkeypatch.setattr(diff, "MAX_TOTAL_CHARS", 1000)
        cut = files(client, run, "run")
    assert [(f["added"], f["truncated"]) for f in cut.values()] == [(1500, True), (1, True), (9000, True)]
    assert cut["big.txt"]["diff"].endswith("left out.]\n") and len(cut["big.txt"]["diff"]) < 1100


def test_answers_take_effect_although_files_change_while_the_review_waits(serving, project):
    write(project, {"test.log": "", "mine.txt": "mine\n"})
    steps = [bash(f"echo one >a.txt; {APPENDING_CHECK}"), "First.", bash("echo two >b.txt"), "Second."]
    model = ScriptedModel([*steps, bash(f"echo three >c.txt; echo four >d.txt; {APPENDING_CHECK}"), "Third."])
    with serving(model, {"check": APPENDING_CHECK}) as client:
        run = client.wait(client.start(prompt="Write.", review=True))
        write(project, {"a.txt": "edited\n"})
        run = client.wait(client.answer(run, "revise", "Add b too."))
        assert "Add b too." in user_text(model.requests[2]) and run["question"]["subject"] == "Second."

        write(project, {"b.txt": "edited too\n", "mine.txt": "still mine\n"})
        run = client.wait(client.answer(run, "approve"))
        assert "changed while the review waited: b.txt.\n" in run["question"]["reason"]
        shown = files(client, run)
        assert "+edited too" in shown["b.txt"]["diff"] and "mine.txt" not in shown
        assert "".join(file["diff"] for file in shown.values()) == run["question"]["diff"]
        assert client.wait(client.answer(run, "approve"))["reason"] == "done"

        run = client.wait(client.say(run, "More."))
        assert files(client, run).keys() - {"test.log"} == {"c.txt", "d.txt"}
        assert {"a.txt", "c.txt"} < files(client, run, "run").keys()
        write(project, {"d.txt": "the user's\n"})
        run = client.wait(client.answer(run, "deny"))
        assert (
            run["report"]["text"]
            == "Rejected. Changes reverted, except: d.txt (someone else changed it too)."
        )
        assert [file["diff"].splitlines()[-1] for file in files(client, run).values()] == ["+the user's"]
    assert (run["reason"], run["expired"], len(model.requests)) == ("rejected", False, 6)
    assert (project / "b.txt").exists() and not (project / "c.txt").exists()


def test_a_denial_names_all_that_stays_and_reports_no_old_figures(serving, project):
    write(
        project, {".gitignore": "build/\ndist/\nnode_modules/\n", "dist/old": "", "node_modules/a/a.js": ""}
    )
    repository(project)
    commit = "git -c user.name=t -c user.email=t@example.com commit -qam work"
    work = f"echo two >file.txt; mkdir build; touch build/out; echo x >node_modules/a/a.js; {commit}"
    with serving([bash(work), "Done."], {"check": "grep -q two file.txt"}) as client:
        run = client.wait(client.start(prompt="Change it.", review=True))
        assert (run["verdict"], run["report"]["after"]["exit_code"]) == ("verified", 0)
        run = client.wait(client.answer(run, "deny"))
        assert files(client, run) == files(client, run, "run") == {}
    report, head = run["report"], git(project, "rev-parse", "--short=8", "HEAD").strip()
    assert re.findall(r"(\S+) \(", report["text"]) == ["HEAD", "build/", "node_modules/"]
    assert head in report["text"] and (project / "file.txt").read_text() == "one\n"
    assert (run["verdict"], run["evidence_level"]) == ("unverified", "unknown")
    assert (report["after"], report["changes"]) == (None, [])


def test_a_question_has_one_answer_whoever_gives_it(serving, harness, project):
    with serving([bash("touch a"), "Done.", bash("touch b"), "Done."]) as client:
        run = client.wait(client.start(prompt="Write.", review=True))
        rejected = harness.command("answer", run["id"], "reject", "--output-format", "json")  # with no key
        assert (rejected.returncode, json.loads(rejected.stdout)["reason"]) == (1, "rejected")
        assert not (project / "a").exists()
        refused = post_answer(client, run, "approve")
        assert refused.status_code == 409 and "already answered" in refused.text
        assert (client.view(run)["status"], client.view(run)["reason"]) == ("ended", "rejected")

        run = client.wait(client.say(run, "Again."))
        options = harness.options(ScriptedModel([]), resume=run["id"])
        session = jumar.Session(options)
        run_sync(session.answer(jumar.Answer(True)))
        for finish in (session.aclose, lambda: run_to_the_end(options), lambda: sleep(0)):
            refused = post_answer(client, run, "deny")
            assert refused.status_code == 409 and "already answered" in refused.text
            run_sync(finish())
        assert client.view(run)["reason"] == "done" and (project / "b").exists()


async def run_to_the_end(options):
    async with jumar.Session(options) as session:
        await session.run()


def test_a_run_that_cannot_start_says_why_and_can_still_be_denied(serving, harness, project):
    with serving([bash("touch a"), "Done."]) as client:
        paused = client.wait(client.start(prompt="Write.", review=True))
    with in_thread(replace(harness.options(None), model="anthropic/sonnet"), [project]) as client:
        assert client.wait(client.answer(paused, "deny"))["reason"] == "rejected"
        run = client.wait(client.start(prompt="Write."))
        assert files(client, run) == {}
    assert (run["reason"], run["undelivered"]) == ("harness_error", ["Write."])
    assert "ANTHROPIC_API_KEY" in run["report"]["text"] and not (project / "a").exists()
