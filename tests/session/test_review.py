"""Reviews through the library: with an approver that waits, and in a crew that pauses."""

import jumar
from jumar import Answer
from jumar.frontends.shared.result import result_json
from jumar.frontends.terminal.render.cards import closing_card, outcome
from jumar.frontends.terminal.render.rows import RowRenderer
from jumar.testing import call
from support.runs import write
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
