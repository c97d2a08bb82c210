import pytest

from jumar.core.protocols.model import Request
from jumar.core.types.messages import Message, Text, ToolResult
from jumar.models.scripted import ScriptedModel, call
from jumar.util.errors import ModelError

HELLO = Message("user", (Text("Hello"),))


async def ask(model, *messages, **options):
    return await model.reply(Request("Be brief.", messages or [HELLO], **options), lambda _: None)


async def test_streams_text_and_makes_calls():
    model, shown = ScriptedModel([["Let me  look.", call("Read", file_path="a"), call("X", tool="b")]]), []
    reply = await model.reply(Request("", [HELLO]), shown.append)
    assert len(shown) > 1
    assert "".join(delta.text for delta in shown) == reply.message.text == "Let me  look."
    assert [(one.name, one.arguments) for one in reply.message.calls] == [
        ("Read", {"file_path": "a"}),
        ("X", {"tool": "b"}),
    ]
    assert reply.stop == "tool_calls"
    assert reply.usage.input > 0 and reply.usage.output > 0


async def test_a_function_sees_the_request_and_the_record_does_not_change():
    model, messages = ScriptedModel([lambda request: request.messages[-1].text.upper()]), [HELLO]
    reply = await model.reply(Request("", messages), lambda _: None)
    messages.append(reply.message)
    assert (reply.message.text, reply.stop) == ("HELLO", "end")
    assert list(model.requests[0].messages) == [HELLO]


async def test_ids_stay_unique_when_a_new_script_resumes():
    first = (await ask(ScriptedModel([call("Read")]))).message
    result = Message("user", (ToolResult(first.calls[0].id, "ok"),))
    second = (await ask(ScriptedModel([call("Read")]), HELLO, first, result)).message
    assert first.calls[0].id != second.calls[0].id


async def test_prefill_begins_the_reply():
    assert (await ask(ScriptedModel([" pass"]), prefill="def f():")).message.text == "def f(): pass"


async def test_raises_a_scripted_error_and_then_runs_out():
    model = ScriptedModel([ModelError("auth", "No.")])
    with pytest.raises(ModelError, match="No"):
        await ask(model)
    with pytest.raises(ModelError, match="ran out"):
        await ask(model)


async def test_a_malformed_script_is_named():
    with pytest.raises(TypeError, match="list of steps"):
        ScriptedModel("Done.")
    with pytest.raises(TypeError, match="not 3"):
        await ask(ScriptedModel([3]))
