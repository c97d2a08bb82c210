"""`fix --team` with a scripted small model. These test how the harness leads, not any model's skill."""

import itertools
import json

import pytest

import jumar
from jumar import events
from jumar.testing import ScriptedModel
from support.runs import UNITTEST, read_journal, write

EXPLORER, ENGINEER, TESTER = "codebase-explorer", "software-engineer", "test-runner"
CODE = "def double(x):\n    return x + 2\n\n\ndef half(x):\n    return x - 2\n"
TESTS = """\
import unittest

from sums import double, half


class Sums(unittest.TestCase):
    def test_double(self):
        self.assertEqual(double(5), 10)

    def test_half(self):
        self.assertEqual(half(10), 5)
"""


@pytest.fixture(autouse=True)
def sums(project, monkeypatch):
    # The search would fix these with no model.
    monkeypatch.setattr("jumar.verify.repair.schedule.FIRST_SEARCH_SECONDS", 0)
    monkeypatch.setattr("jumar.verify.repair.schedule.SEARCH_SHARE", 0)
    write(project, {"sums.py": CODE, "test_sums.py": TESTS})


def rewrite(request):
    return "\n    return x / 2" if "def half" in request.prefill else "\n    return x * 2"


def small(choose, repair=rewrite):
    scripts = {"planning": ["1. Look.\n2. Mend."], "delegation": itertools.repeat(choose)}
    return ScriptedModel([], small=True, asides=scripts | {"repair": itertools.repeat(repair)})


def choice(index):
    return lambda request: json.dumps({"next": request.schema["properties"]["next"]["enum"][index]})


@pytest.mark.parametrize(
    ("index", "order"),
    [(0, [EXPLORER, ENGINEER, EXPLORER, ENGINEER, TESTER]), (-1, [ENGINEER, TESTER, ENGINEER, TESTER])],
)
async def test_the_leads_choices_order_the_work_and_each_job_is_its_agents(harness, index, order):
    run = await harness.run(small(choice(index)), "", fix=True, team=True, check=UNITTEST)
    assert (run.report.done, run.report.verdict) == (True, "verified")
    assert [event.name for event in run.of(events.AgentStarted)] == order
    ended = {event.agent.partition("#")[0]: event for event in run.of(events.AgentEnded)}
    assert ended[ENGINEER].changed == ("sums.py",) and "verified" in ended[TESTER].text
    assert EXPLORER not in order or "in sums.py" in ended[EXPLORER].text
    assert {event.agent.partition("#")[0] for event in run.of(events.RepairTried)} == {ENGINEER}
    assert run.report.by_agent[ENGINEER].calls == 2
    assert run.of(events.CheckRan)[-1].agent.startswith(TESTER)
    assert "Plan: 1. Look." in run.model.aside_requests[1].messages[0].text


async def test_a_lead_that_names_nobody_and_an_engineer_that_fixes_nothing_still_end(harness, project):
    model = small("whoever", "\n    (")
    run = await harness.run(model, "", fix=True, team=True, check=UNITTEST)
    assert [event.reason for event in run.of(events.AgentEnded)] == ["done", "gave_up"]
    assert "The lead named none" in run.notices and "works on its own" in run.notices
    assert run.report.verdict == "failed" and (project / "sums.py").read_text() == CODE


async def test_a_new_session_resumes_inside_the_job_that_was_cut_off(harness):
    options = {"fix": True, "team": True, "check": UNITTEST}
    first = await harness.run(small(choice(0)), "", max_turns=5, **options)
    assert first.report.reason == "max_turns"
    resumed = harness.options(small(choice(0)), resume=first.report.session_id, max_turns=20)
    async with jumar.Session(resumed) as session:
        report = await session.run()
    assert (report.done, report.verdict, report.by_purpose["repair"].calls) == (True, "verified", 2)
    journal = read_journal(session.journal)
    started = [event.agent for event in journal if isinstance(event, events.AgentStarted)]
    assert started == [event.agent for event in journal if isinstance(event, events.AgentEnded)]
    assert len(started) == 5
