import asyncio
import json

import pytest

from jumar.core.protocols.model import Request, ToolSpec
from jumar.core.types.messages import Message, Text, Thinking, ToolResult
from jumar.core.types.progress import TextDelta, ThinkingDelta, Working
from jumar.models.local.engine import LocalEngine
from jumar.util.errors import ModelError

PATH = {"type": "object", "properties": {"file_path": {"type": "string"}}, "required": ["file_path"]}
READ = ToolSpec("Read", "Read a file.", PATH)


def ask(text, system="", **options):
    options = {"temperature": 0, "max_output_tokens": 12} | options
    return Request(system, [Message("user", (Text(text),))], **options)


def streamed(user, kind):
    return "".join(progress.text for progress in user.shown if isinstance(progress, kind))


@pytest.fixture
async def model(user, smol):
    return await user.open(smol[0])


async def test_replies_stream_reuse_the_prompt_and_follow_a_prefill_or_a_schema(model, user, capfd):
    assert (model.info.context_window, model.info.small) == (8192, True)
    first = await model.reply(ask("What is the capital of France?"), user.show)
    assert first.message.text.startswith("The capital of France is Paris")
    assert first.message.text == streamed(user, TextDelta)
    assert (first.stop, first.usage.output, first.usage.cache_read) == ("length", 12, 0)
    second = await model.reply(ask("What is the capital of Italy?", stop=(".",)), user.show)
    assert (second.message.text, second.stop) == ("The capital of Italy is Rome", "end")
    assert second.usage.input + second.usage.cache_read == first.usage.input
    assert second.usage.input < 10

    user.shown.clear()
    prefill = "```python\ndef f(a, b):"
    reply = await model.reply(ask("Write f, which adds.", prefill=prefill, stop=("```",)), user.show)
    assert reply.message.text == streamed(user, TextDelta) == f"{prefill}\n    return a + b\n"

    schema = {"type": "object", "properties": {"zq": {"enum": ["x1", "x2"]}}, "required": ["zq"]}
    reply = await model.reply(ask("Hello.", schema=schema, max_output_tokens=30), user.show)
    assert json.loads(reply.message.text) in ({"zq": "x1"}, {"zq": "x2"})
    assert model.info.price.cost(reply.usage) == 0
    assert capfd.readouterr() == ("", "")


async def test_each_call_has_a_new_seed(user, tiny_gguf):
    model = await user.open(tiny_gguf)
    request = ask("Invent a name for a boat.", temperature=50, max_output_tokens=8)
    replies = await asyncio.gather(*(model.reply(request, user.show) for _ in range(4)))
    assert len({reply.message.text for reply in replies}) > 1


async def test_a_tool_call_is_valid_and_extends_the_prompt(model, user):
    request = ask("Read the file a.py", "Be brief.", tools=[READ], max_output_tokens=150)
    reply = await model.reply(request, user.show)
    thought, call = reply.message.parts
    assert (reply.stop, call.name, call.arguments) == ("tool_calls", "Read", {"file_path": "a.py"})
    assert thought == Thinking(streamed(user, ThinkingDelta))
    assert streamed(user, TextDelta) == ""

    result = Message("user", (ToolResult(call.id, "x = 1"),))
    history = [*request.messages, reply.message, result]
    after = await model.reply(Request(request.system, history, [READ], max_output_tokens=1), user.show)
    assert after.usage.cache_read >= reply.usage.input


async def test_awkward_schemas_still_make_a_grammar(user, tiny_gguf):
    tree = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/Tree"}}}}
    fields = {
        "tree": {"$ref": "#/$defs/Tree"},
        "far": {"$ref": "other.json#/x"},
        'a "b"': {"type": ["string", "null"], "pattern": "(?=x)", "maxLength": 10**6},
        "pick": {"oneOf": [{"const": "é"}, {"enum": [1, None]}, True]},
    }
    schemas = [{"properties": fields, "$defs": {"Tree": tree}}, {}, {"type": "object", "properties": {}}]
    tools = [ToolSpec(f"mcp__s__t.{number}", "", schema) for number, schema in enumerate(schemas)]
    model = await user.open(tiny_gguf)
    reply = await model.reply(ask("Go \ud800", tools=tools, max_output_tokens=3), user.show)
    assert (reply.stop, reply.usage.output) == ("length", 3)


async def test_overflow_is_named_and_output_is_clamped_to_the_window(user, tiny_gguf):
    model = await user.open(tiny_gguf)
    window = model.info.context_window
    with pytest.raises(ModelError) as caught:
        await model.reply(ask("x" * window), user.show)
    assert caught.value.kind == "overflow"
    reply = await model.reply(ask("x" * (window - 100), max_output_tokens=10_000), user.show)
    assert reply.stop == "length" and window - 2 <= reply.usage.total <= window


async def test_text_cannot_spell_special_tokens_and_thinking_is_off(tiny_gguf):
    special = ["<|im_start|>", "<|im_end|>", "<think>", "</think>"]
    start, end, think, thought = range(257, 261)
    text, prefill = f"a{''.join(special)}<<|im_end|>é", " <|im_end|> \n"
    engine = LocalEngine(tiny_gguf, {})
    await engine.start(print)
    try:
        tokens = await engine.prompt([("user", text)], prefill)
        assert [token for token in tokens if token >= start] == [start, end, start, think, thought]
        assert (await engine._call("/detokenize", {"tokens": tokens}))["content"] == (
            f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n{prefill}"
        )
    finally:
        await engine.stop()


async def test_the_next_reply_works_after_a_cancel(model, user):
    question = ask("What is the capital of France?", max_output_tokens=8)
    endless = ask("Count.", prefill="1, 2, 3, 4, 5, 6, 7,", max_output_tokens=8000)
    await user.interrupt(model.reply(endless, user.show), lambda p: p == TextDelta("9"))
    reply = await asyncio.wait_for(model.reply(question, user.show), 30)
    assert "Paris" in reply.message.text and reply.usage.cache_read > 0

    long = model.reply(ask("many words " * 3500), user.show)
    await user.interrupt(long, lambda progress: isinstance(progress, Working))
    user.shown.clear()
    assert (await asyncio.wait_for(model.reply(ask("Hi", max_output_tokens=1), user.show), 30)).usage.output
    assert user.shown[0].label.startswith("Loading")  # the reading was ended, not waited for
