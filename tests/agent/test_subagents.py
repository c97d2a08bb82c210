"""Helpers: their own context, no more rights, one budget, and one journal."""

import asyncio
import itertools
import os

import pytest

import jumar
from jumar import events as ev
from jumar.checkpoints.workspace_copy import merge_text
from jumar.core.protocols.agent_definition import AgentDefinition
from jumar.core.protocols.model import Price
from jumar.core.tokens import message_tokens
from jumar.testing import ScriptedModel, call
from jumar.util.errors import ModelError
from support.history import bash, cut_after, put
from support.runs import marked_sleep, running, write


def agent(prompt, kind="general-purpose", **more):
    return call("Agent", prompt=prompt, subagent_type=kind, **more)


def by_task(**scripts):
    """For agents that work at once: each has a script, found by its prompt."""

    def step(request):
        return scripts[request.messages[0].parts[0].text][len(request.messages) // 2]

    return [step] * sum(map(len, scripts.values()))


def tools(request):
    return {tool.name for tool in request.tools}


async def test_a_helper_that_reads_50_files_costs_its_parent_under_1000_tokens(harness, project):
    write(project, {f"f{n}": f"line {n}\n" * 200 for n in range(50)})
    reads = [call("Read", file_path=f"f{n}") for n in range(50)]
    run = await harness.run([agent("Read all.", "explore"), reads, "Wordy. " * 2000, "Done."], "Secret task.")
    first, helpers, _, last = run.model.requests
    assert sum(map(message_tokens, last.messages[1:])) < 1000 and "Secret" not in str(helpers)
    assert "[Explore finished, made 50 tool calls, and changed no files.]" in run.results[-1]
    assert tools(helpers) < tools(first) - {"Edit", "Write", "Agent"}
    assert {name: spent.calls for name, spent in run.report.by_agent.items()} == {"main": 2, "Explore": 2}


async def test_readers_run_together_and_cannot_write_while_writers_take_turns(harness, project):
    meet = "touch x; touch $TMPDIR/{}; until [ -e $TMPDIR/{} ]; do sleep 0.01; done"
    steps = by_task(
        go=[[agent("a", "Explore"), agent("b", "Explore"), agent("c"), agent("d")], "Done."],
        a=[bash(meet.format("a", "b")), "A."],
        b=[bash(meet.format("b", "a")), "B."],
        c=[put("c", "x"), "C."],
        d=[put("d", "x"), "D."],
    )
    run = await harness.run(steps, "go")
    assert sorted(os.listdir(project)) == ["c", "d"]
    assert [ended.changed for ended in run.of(ev.AgentEnded)] == [(), (), ("c",), ("d",)]
    assert run.of(ev.AgentEnded)[2].id < run.of(ev.AgentStarted)[3].id


async def test_isolated_writers_are_merged_and_conflicts_are_reported(harness, project):
    write(
        project, {"both": "1\n2\n3\n4\n5\n", "clash": "0\n", "gone": "", "kept": "", "node_modules/m": "dep"}
    )
    one = f"sed -i 1s/1/one/ both; echo a >clash; rm gone; cat node_modules/m; echo x >{project}/direct"
    steps = by_task(
        go=[[agent("a", isolation="worktree"), agent("b", isolation="worktree")], "Done."],
        a=[bash(one), "A."],
        b=[bash("sed -i 5s/5/five/ both; echo b >clash; mkdir new; echo b >new/b; echo x >kept"), "B."],
    )
    run = await harness.run(steps, "go", disallowed_tools=[f"Edit(/{project}/kept)"])
    assert sorted(os.listdir(project)) == ["both", "clash", "kept", "new", "node_modules"]
    assert (project / "both").read_text() == "one\n2\n3\n4\nfive\n" and (project / "kept").read_text() == ""
    said = "\n".join(run.results)
    assert "clash (it conflicts" in said and "kept (it may not be written)" in said and "dep" in said
    aside = next(run.journal.parent.glob("output/*unmerged/clash"))
    assert {aside.read_text(), (project / "clash").read_text()} == {"a\n", "b\n"}
    assert "new/b" in [change.path for change in run.report.changes]


def test_changes_to_the_same_or_neighbouring_lines_do_not_merge():
    assert merge_text(b"1\n2\n3\n", b"x\n2\n3\n", b"x\n2\ny\n") == b"x\n2\ny\n"
    assert merge_text(b"1\n2\n", b"x\n2\n", b"1\ny\n") is None
    assert merge_text(b"1\n", b"1\nx\n", b"1\ny\n") is None


async def test_a_child_never_has_more_rights_than_its_parent(harness, project):
    narrow = "---\ndescription: Uses git\ntools: Read, Agent, Bash(git *)\n---\nYou use git."
    write(project, {".claude/agents/narrow.md": narrow})
    steps = [
        agent("Go.", "narrow"),
        agent("Deeper."),
        [put("a", "x"), bash("touch b"), bash("git --version")],
    ]
    run = await harness.run([*steps, "Inner.", "Outer.", "Done."])
    assert os.listdir(project) == [".claude"] and "You use git." in run.model.requests[1].system
    assert "no tool named 'Write'" in run.results[0] and "may only use" in run.results[1]
    assert run.results[2].startswith("git version")


async def test_a_readers_command_asks_where_its_parents_would(harness):
    steps = [agent("Go.", "Explore"), bash("python3 -V"), "Denied.", "Done."]
    run = await harness.run(steps, permission_mode="default", approver=None)
    assert "Nobody is there" in run.results[0] and run.report.done


async def test_slips_are_mended_before_rules_see_them(harness):
    steps = [
        [agent({"task": "Look."}, " PLAN "), agent("x", "nobody"), agent("x", "explore")],
        "Seen.",
        "Done.",
    ]
    run = await harness.run(steps, disallowed_tools=["Agent(Explore)"])
    assert run.of(ev.AgentStarted)[0].name == "Plan" and "Look." in run.of(ev.AgentStarted)[0].prompt
    assert sum("Choose one of: general-purpose, Plan." in result for result in run.results) == 2


async def test_depth_is_bounded_and_a_helpers_failure_is_its_parents_news(harness):
    run = await harness.run([*[agent("Deeper.")] * 3, ModelError("server", "Down."), "Two.", "One.", "Done."])
    assert ["Agent" in tools(request) for request in run.model.requests[:4]] == [True, True, True, False]
    assert "did NOT finish (model_error), made 0 tool calls" in run.results[0]
    brief = AgentDefinition(name="brief", max_turns=1)
    run = await harness.run([agent("Go.", "brief"), put("a", "x"), "Done."], agents=[brief])
    assert "did NOT finish (max_turns), made 1 tool call, and changed a" in run.results[-1]


async def test_money_is_shared_by_the_tree_and_the_helper_goes_on_when_there_is_more(harness, project):
    def priced(*steps):
        return ScriptedModel(steps, price=Price(1e6, 0, 0, 0))  # a dollar for each token read

    first = await harness.run(priced(agent("Go."), bash("echo 1 >>a")), max_budget_usd=3000)
    assert (first.report.reason, first.report.cost) == ("max_budget", first.report.usage.input)
    second = await harness.run(priced("Helped.", "Done."), "", resume=first.id, max_budget_usd=1e9)
    assert second.report.done and "changed a" in second.results[0] and (project / "a").read_text() == "1\n"
    unknown = await harness.run([], max_budget_usd=1)
    assert "cannot be enforced" in unknown.report.text and not unknown.report.done


@pytest.mark.parametrize("fork", [False, True])
async def test_a_killed_helper_goes_on_where_it_was(harness, project, fork):
    first = await harness.run([agent("Go."), bash("echo 1 >>a"), "Old.", "Done."])
    point = first.of(ev.ToolFinished)[0]
    if not fork:
        cut_after(first, point)
    options = {"fork": True, "resume_at": point.id} if fork else {}
    second = await harness.run([bash("echo 2 >>a"), "New.", "Done."], "", resume=first.id, **options)
    assert "New.\n[general-purpose finished, made 2 tool calls" in second.results[-1]
    assert (project / "a").read_text() == "1\n2\n" and not second.of(ev.AgentStarted)


async def test_an_interrupt_reaches_every_helper(harness):
    sleep = marked_sleep()
    steps = by_task(go=[[agent("a", "Explore"), agent("a", "Plan")], ""], a=[bash(sleep), ""])
    async with jumar.Session(harness.options(ScriptedModel(steps))) as session:
        turn = asyncio.create_task(session.run("go"))
        async with asyncio.timeout(30):
            while running(sleep) < 2:
                await asyncio.sleep(0.02)
        session.interrupt()
        assert (await turn).reason == "interrupted" and not running(sleep)


async def test_a_helpers_jobs_end_with_it(harness):
    sleep = marked_sleep()
    start = call("Bash", command=sleep, run_in_background=True)
    run = await harness.run([agent("Go."), start, "Left.", call("TaskOutput", task_id="job1"), "Done."])
    assert "jobs were stopped with it: job1" in run.results[1] and "job1: stopped" in run.results[2]


async def test_in_a_copy_a_helpers_changes_are_its_own_across_a_pause_and_a_runners_are_put_back(
    harness, project
):
    async def pause(_):
        raise jumar.Pause

    steps = by_task(
        go=[agent("a", isolation="worktree"), "Done."],
        a=[put("a", "x"), agent("b"), agent("c", "runner"), "A."],
        b=[put("b", "x"), bash("touch c"), "B."],
        c=[bash("echo bad >a; touch d"), "C."],
    )
    options = {
        "agents": [AgentDefinition(name="runner", access="run")],
        "settings": ['{"permissions": {"ask": ["Bash(touch c)"]}}'],
    }
    paused = await harness.run(steps, "go", approver=pause, **options)
    run = await harness.run(steps, "", resume=paused.id, **options)
    assert [ended.changed for ended in run.of(ev.AgentEnded)] == [("b", "c"), (), ("a", "b", "c")]
    assert (project / "a").read_text() == "x" and "Put back: a" in run.results[2]


async def test_an_isolated_helpers_work_is_merged_when_its_callers_limit_stops_it(harness, project):
    steps = [agent("Go.", "brief"), agent("Deeper.", isolation="worktree"), put("a", "x"), "Done."]
    run = await harness.run(steps, agents=[AgentDefinition(name="brief", max_turns=2)])
    assert "its parent's limit of 2" in run.results[1] and "changed a" in run.results[2]
    assert os.listdir(project) == ["a"]


@pytest.mark.parametrize(("isolation", "told"), [("", "had changed a"), ("worktree", "None of its work")])
async def test_the_caller_of_an_interrupted_helper_hears_what_became_of_its_work(harness, isolation, told):
    model = ScriptedModel([agent("Go.", isolation=isolation), put("a", "x"), asyncio.CancelledError()])
    run = await harness.run(model)
    assert run.report.reason == "interrupted" and told in run.results[-1]


async def test_the_team_has_a_lead_who_only_delegates_and_a_tester_who_cannot_edit(harness, project):
    steps = [
        *(agent("Write a.", "Software Engineer"), put("a", "good"), "Wrote."),
        *(agent("Test.", "test-runner"), bash("cat a; echo bad >a"), "Ran."),
        "Done.",
    ]
    model = ScriptedModel(steps, asides={"planning": ["Just do it."], "reasoning": ["Write it. READY"]})
    run = await harness.run(model, team=True)
    assert tools(model.requests[0]) == {"Agent", "TodoWrite", "ExitPlanMode", "GiveUp"}
    assert (project / "a").read_text() == "good" and "may not change files" in run.results[2]
    assert "changed no files" in run.results[3] and "test-runner" in model.aside_requests[0].messages[0].text


@pytest.mark.parametrize("command", ["mkdir -p new/deep; rmdir old", "mkdir -p new/a new/b; touch new/a/f"])
async def test_an_agent_that_only_runs_things_leaves_the_directories_as_they_were(harness, project, command):
    (project / "old").mkdir()
    before, tester = sorted(project.rglob("*")), AgentDefinition(name="tester", tools=("Bash",), access="run")
    run = await harness.run(
        [agent("Go.", "tester"), bash(f"{command}; ls"), "Ran.", "Done."], agents=[tester]
    )
    assert "new" in run.results[0] and sorted(project.rglob("*")) == before


@pytest.mark.parametrize(("limit", "calls"), [({"max_turns": 4}, 4), ({"max_tokens": 10}, 1)])
async def test_helpers_side_by_side_and_nested_share_the_limits(harness, limit, calls):
    readers = [agent("c", "Explore")] * 8
    steps = by_task(go=[agent("a"), "Done."], a=[readers, "A."], c=["C."] * 8)
    run = await harness.run(steps, "go", **limit)
    assert (run.report.reason, run.report.model_calls) == (*limit, calls)


async def test_the_time_limit_reaches_a_call_that_is_stuck_three_deep(harness):
    sleep = marked_sleep()
    run = await harness.run([*[agent("Deeper.")] * 3, bash(sleep)], max_seconds=1.5)
    assert run.report.reason == "max_seconds" and not running(sleep)
    assert {ended.reason for ended in run.of(ev.AgentEnded)} <= {"interrupted"}
    assert len(run.of(ev.AgentEnded)) == len(run.of(ev.AgentStarted))


async def test_no_more_than_eight_helpers_of_one_agent_run_at_once(harness):
    run = await harness.run(by_task(go=[[agent("a", "Explore")] * 10, "Done."], a=["A."] * 10), "go")
    steps = (isinstance(e, ev.AgentStarted) - isinstance(e, ev.AgentEnded) for e in run.events)
    assert max(itertools.accumulate(steps)) == 8 and len(run.of(ev.AgentEnded)) == 10


async def test_a_stuck_helper_is_warned_and_stopped_and_its_caller_goes_on(harness):
    run = await harness.run([agent("Go."), *[call("Glob", pattern="*")] * 5, "Done."])
    assert [event.agent for event in run.of(ev.Reminded)] == ["general-purpose#1"]
    assert run.report.done and "did NOT finish (stuck)" in run.results[-1]
