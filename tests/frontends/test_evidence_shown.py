"""How the front ends show evidence. None of these tests gathers any."""

import io
import json
import os
from unittest import mock

import pytest

import jumar
from jumar.core import events
from jumar.core.protocols.snapshots import Delta, FileChange
from jumar.core.types.checks import Judgement
from jumar.core.types.evidence import CodeFinding, Evidence
from jumar.frontends.cli.main import main
from jumar.frontends.shared.console import Console
from jumar.frontends.shared.result import print_diff
from jumar.frontends.shared.untested import current_evidence
from jumar.frontends.terminal.render.cards import closing_card
from jumar.frontends.terminal.render.diffs import diff_rows
from jumar.frontends.terminal.render.rows import RowRenderer
from jumar.session.report import Report
from jumar.testing import ScriptedModel, call
from jumar.util.text import clean_output
from support.model_server import ModelServer

DIFF = "--- a/a.py\n+++ b/a.py\n@@ -7,2 +7,4 @@\n-old\n+run\n+missed\n kept\n+also missed\n"
UNTESTED = (CodeFinding("a.py", 8, 10), CodeFinding("b.py", 7, 7))
RENDERER = RowRenderer({}, "utf-8", lambda: 100)
WRITE = call("Write", file_path="a.py", content="a = 1\n")
UNKNOWN = "verified, but the evidence is unknown"


def plain(rows):
    return [" ".join(clean_output(row.encode()).split()) for row in rows]


@pytest.mark.parametrize(
    ("level", "headline"),
    [
        ("proven", "✓ Verified and proven"),
        ("covered", "◐ Verified, but only covered"),
        ("none", "◐ Verified, but with no evidence"),
        (None, "◐ Verified"),
    ],
)
def test_only_a_proof_gets_the_cards_tick(level, headline):
    evidence = level and Evidence(level, "Why.", untested=UNTESTED)
    judgement = Judgement("verified", "It passed.", evidence=evidence)
    rows = plain(closing_card(RENDERER, Report("done", "", judgement, (FileChange("a.py", "added", DIFF),))))
    assert rows[0] == f"▌ {headline} It passed."
    assert ("▌ No test runs a.py:8-10, b.py:7" in rows) == bool(level)


def test_diffs_mark_the_added_lines_that_no_test_runs():
    out, evidence = io.StringIO(), Evidence("none", "", untested=UNTESTED)
    print_diff([FileChange("a.py", "modified", DIFF)], Console(out), evidence=evidence)
    marked = [line.partition("  <- no test")[0] for line in out.getvalue().splitlines() if "<-" in line]
    assert marked == ["+missed", "+also missed"]
    assert [row for row in plain(diff_rows(RENDERER, DIFF, untested={8, 9, 10})) if row[0] == "!"] == [
        "! 8 + missed",
        "! 10 + also missed",
        "! marks the lines that no test runs",
    ]


def test_a_later_change_outdates_the_marks():
    gathered = events.EvidenceGathered(Evidence("none", ""))
    changed = events.FilesChanged(deltas=(Delta("a.py"),), author="user")
    assert current_evidence([changed, gathered]) == gathered.evidence
    assert current_evidence([gathered, changed]) is None


@pytest.mark.parametrize("store", ["json", "sqlite"])
async def test_the_review_the_list_and_the_timeline_have_the_level(harness, capsys, store):
    asked = []

    async def approve(question):
        asked.append(question.reason)
        return jumar.Answer(True)

    model = ScriptedModel([WRITE, "Done."])
    options = harness.options(model, check="true", review=True, approver=approve, store=store)
    async with jumar.Session(options) as session:
        await session.run("Go.")
        await session.set_mode("plan")
    assert UNKNOWN in asked[-1] and "Evidence: It was not measured" in asked[-1]
    with mock.patch.dict(os.environ, harness.environ, clear=True):
        assert main(["sessions", "--all"]) == main(["show", session.id]) == 0
    shown = capsys.readouterr().out
    assert f"Go.  [{UNKNOWN}]" in shown and f"(done): {UNKNOWN}." in shown and "Evidence: unknown." in shown


def test_a_batch_does_not_count_a_pass_below_the_required_level(harness, project):
    tasks = project.parent / "tasks.jsonl"
    tasks.write_text(json.dumps({"id": "a", "workspace": str(project), "objective": "Go.", "check": "true"}))
    with ModelServer(["Done."]) as server:
        flags = ["--require", "covered", "--output-format", "json", "--model", "anthropic/claude-sonnet-5-5"]
        done = harness.command("batch", str(tasks), *flags, env=server.env("anthropic"))
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["counts"], summary["evidence"]) == (
        1,
        {"below required": 1},
        {"none": 1},
    )


def test_a_crew_stops_at_a_task_below_its_required_level(harness, project):
    agent = jumar.Agent("Coder", "Code.", "", llm=ScriptedModel(["Done."]))
    tasks = [
        jumar.Task("Go.", agent=agent, check="true", require="covered"),
        jumar.Task("More.", agent=agent),
    ]
    result = jumar.Crew(
        [agent], tasks, workspace=project, options=jumar.Options(environ=harness.environ)
    ).kickoff()
    (task,) = result.tasks_output
    assert (result.verdict, result.reason, result.exit_code) == ("verified", "unverified", 1)
    assert result.evidence == task.evidence and task.evidence.level == "none"
    with pytest.raises(jumar.JumarError, match="require takes"):
        jumar.Task("Go.", require="verified")
