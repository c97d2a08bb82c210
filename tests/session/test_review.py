"""Reviews through the library: with an approver that waits, and in a crew that pauses."""

import asyncio
import json

import jumar
from jumar import Agent, Answer, Crew, Task
from jumar.frontends.shared.result import result_json
from jumar.frontends.terminal.render.cards import closing_card, outcome
from jumar.frontends.terminal.render.rows import RowRenderer
from jumar.testing import ScriptedModel, call
from jumar.util.threads import run_sync
from support.runs import eventually, write
from support.service import user_text


async def test_only_an_approval_of_files_that_have_changed_is_asked_again(harness, project):
    replies = [
        ({"image": b"\0two"}, Answer(True)),
        ({"image": b"\0three"}, Answer(False, "Say more.")),
        ({"mine.txt": "edited\n"}, Answer(False, "Once more.")),
        ({"mine.txt": "edited again\n"}, Answer(True)),
    ]
    asked = []

    async def approver(question):
        edits, answer = replies[len(asked)]
        asked.append(question)
        write(project, edits)
        return answer

    lines = call("Write", file_path="a.txt", content=f"{'x' * 80}\n" * 1500)
    steps = [[lines, call("Bash", command=r"printf '\0one' >image")], "First.", "Second.", "Third."]
    run = await harness.run(steps, review=True, approver=approver)
    assert [question.subject for question in asked] == ["First.", "First.", "Second.", "Third."]
    assert ["Asked again" in question.reason for question in asked] == [False, True, False, False]
    assert "waited: image." in asked[1].reason and "mine.txt" not in asked[3].diff
    assert run.report.done and "Say more." in user_text(run.model.requests[2])
    assert len(run.results[0]) < 1000  # the model gets no diff

    result, written = result_json(run.report, run.id), run.of(jumar.events.ToolFinished)[0]
    assert (result["lines_added"], result["diff"].count("\n+x"), result["diff_truncated"]) == (
        1500,
        1500,
        False,
    )
    assert outcome(run.of(jumar.events.ModelReplied)[0].message.calls[0], written).plain == "+1500"
    assert "+1500" in "".join(closing_card(RowRenderer({}, "utf-8", lambda: 100), run.report))


def test_a_paused_crew_obeys_its_reviewer_after_an_edit(harness, project):
    model = ScriptedModel([call("Bash", command="echo one >a; touch b"), "First.", "Second."])
    options = jumar.Options(environ=harness.environ)
    task = Task("Go.", human_input=True)
    crew = Crew(
        [Agent("A", "B", tools=["Bash", "Write"])], [task], llm=model, workspace=project, options=options
    )
    session_id = crew.kickoff().session_id

    async def revise():
        async with jumar.Session(harness.options(None, resume=session_id)) as session:
            await session.answer(Answer(False, "Say more."))

    write(project, {"a": "edited\n"})
    run_sync(revise())
    assert crew.kickoff(resume=session_id).tasks_output[0].report.question.subject == "Second."
    assert "Say more." in user_text(model.requests[-1])

    write(project, {"a": "edited again\n"})
    rejected = json.loads(harness.command("answer", session_id, "reject", "--output-format", "json").stdout)
    assert (rejected["reason"], rejected["changed_files"]) == ("rejected", ["a"])
    assert not (project / "b").exists() and (project / "a").read_text() == "edited again\n"
    assert crew.kickoff(resume=session_id).tasks_output[0].report.reason == "rejected"


async def test_a_job_that_keeps_writing_does_not_prevent_approval(harness, project):
    log, asked = project / "server.log", []

    async def approve_once_it_has_grown(question):
        asked.append(question)
        size = log.stat().st_size
        await asyncio.to_thread(eventually, lambda: log.stat().st_size > size)
        return Answer(True)

    write(project, {"server.log": ""})
    job = call("Bash", command="while sleep 0.01; do echo up >>server.log; done", run_in_background=True)
    run = await harness.run([job, "Started."], review=True, approver=approve_once_it_has_grown)
    assert run.report.done and len(asked) == 2 and "waited: server.log." in asked[1].reason
