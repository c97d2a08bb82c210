"""Effort, thinking, schemas and tools, in each provider's own terms."""

import asyncio
import json

import pytest

from jumar.core.protocols.model import Request
from jumar.core.protocols.model_settings import EndpointSettings, ModelOverride, ModelSettings
from jumar.core.types.messages import Message, Text, ToolResult
from jumar.core.types.progress import Retrying
from jumar.models.schemas import strict_subset
from support.model_server import EVERY_WIRE, HttpError, Raw, Think, call
from support.model_server_client import chunks, talking
from support.model_server_streams import openai_event
from support.model_server_streams_other_apis import gemini_event, ollama_line, responses_event
from support.model_server_types import SDKS

pytestmark = SDKS
every_wire = pytest.mark.parametrize("wire", EVERY_WIRE)
COUNT = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}
STRICT = COUNT | {"properties": {"n": {"type": "integer"}}, "additionalProperties": False}
WRITTEN = '<tool_call>{"name": "Read", "arguments": {"file_path": "a"}}</tool_call>'
HIGH, OFF, ON = {"effort": "high"}, {"thinking": False}, {"thinking": True}
THINKING = "generationConfig.thinkingConfig"


def at(body, path):
    for key in path.split("."):
        body = body.get(key) if body else None
    return body


@pytest.mark.parametrize(
    ("wire", "name", "given", "path", "sent"),
    [
        ("anthropic", None, HIGH, "output_config.effort", "high"),
        ("anthropic", None, OFF, "thinking.type", "disabled"),
        ("anthropic", "anthropic/claude-haiku-4-5", HIGH, "thinking.budget_tokens", 16_384),
        ("anthropic", "anthropic/claude-haiku-4-5", {"thinking_tokens": 5}, "thinking.budget_tokens", 1_024),
        (
            "anthropic",
            "anthropic/claude-opus-4-1",
            {"thinking_tokens": 10**6},
            "thinking.budget_tokens",
            30_976,
        ),
        ("openai", None, HIGH, "reasoning_effort", "high"),
        ("openai", None, OFF, "reasoning_effort", "none"),
        ("responses", None, HIGH, "reasoning", {"summary": "auto", "effort": "high"}),
        ("responses", None, {"thinking_tokens": 0}, "reasoning.effort", "none"),
        ("responses", "openai/gpt-4.1", {}, "reasoning", None),
        ("gemini", None, {"effort": "max"}, THINKING, {"includeThoughts": True, "thinkingLevel": "XHIGH"}),
        ("gemini", None, OFF, THINKING, {"thinkingLevel": "MINIMAL"}),
        ("gemini", "gemini/gemini-2.5-pro", HIGH, f"{THINKING}.thinkingBudget", 16_384),
        ("gemini", "gemini/gemini-2.5-flash", OFF, THINKING, {"thinkingBudget": 0}),
        ("ollama", None, {"effort": "max"}, "think", "high"),
        ("ollama", None, OFF, "think", False),
    ],
)
async def test_effort_and_thinking(wire, name, given, path, sent):
    async with talking(wire, ["Hi"], name=name, settings=ModelSettings(**given)) as talk:
        await talk.say()
    assert at(talk.server.requests[0], path) == sent and not talk.warnings()


async def test_a_setting_that_does_not_apply_is_announced():
    for name, given in [("openai/gpt-4o", HIGH), ("openai/gpt-5.5", {"thinking_tokens": 2000})]:
        async with talking("openai", ["Hi"], name=name, settings=ModelSettings(**given)) as talk:
            await talk.say()
        assert "reasoning_effort" not in talk.server.requests[0] and name in talk.warnings()[0]


async def test_a_refused_effort_steps_down_and_a_refused_summary_is_dropped():
    unsupported = HttpError(400, "Unsupported value: 'reasoning.effort' does not support this value.")
    unverified = HttpError(400, "Your organization must be verified to generate reasoning summaries.")
    steps = [unsupported, unsupported, unverified, "Hi"]
    async with talking("responses", steps, settings=ModelSettings(effort="max")) as talk:
        await talk.say()
    assert talk.server.requests[-1]["reasoning"] == {"effort": "high"} and len(talk.warnings()) == 3


async def test_a_model_that_must_think_thinks_little():
    steps = [HttpError(400, '"thinking.type.disabled" is not supported for this model.'), "Hi"]
    async with talking("anthropic", steps, settings=ModelSettings(**OFF)) as talk:
        await talk.say()
    body = talk.server.requests[-1]
    assert (body["thinking"]["type"], body["output_config"]) == ("adaptive", {"effort": "low"})


async def test_requests_side_by_side_share_one_concession():
    def step(body):
        return HttpError(400, "Unknown field: stream_options") if "stream_options" in body else "Hi"

    async with talking("openai", [step] * 6) as talk:
        request = Request("", [Message("user", (Text("Hi"),))])
        replies = await asyncio.gather(*(talk.model.reply(request, talk.shown.append) for _ in range(3)))
    assert [reply.message.text for reply in replies] == ["Hi"] * 3 and len(talk.warnings()) == 1


@pytest.mark.parametrize(
    ("wire", "path", "sent"),
    [
        ("anthropic", "output_config.format.schema", STRICT),
        ("openai", "response_format.json_schema", {"name": "reply", "schema": STRICT, "strict": True}),
        ("responses", "text.format.schema", STRICT),
        ("gemini", "generationConfig.responseJsonSchema", COUNT),
        ("ollama", "format", COUNT),
    ],
)
async def test_a_schema_is_enforced_where_it_can_be_and_always_shown(wire, path, sent):
    async with talking(wire, [HttpError(400, "Invalid schema"), '{"n": 1}']) as talk:
        await talk.say(tools=[], schema=COUNT)
    first, second = talk.server.requests
    assert (at(first, path), at(second, path)) == (sent, None)
    assert all(r"\"minimum\": 1" in json.dumps(body) for body in (first, second))
    assert "schema" in talk.warnings()[0]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array"},
        {"type": "object"},
        COUNT | {"additionalProperties": {"type": "string"}},
        COUNT | {"properties": {"n": True}},
        COUNT | {"required": ["other"]},
    ],
)
def test_a_schema_is_not_closed_if_that_would_shut_out_the_answer(schema):
    assert strict_subset(schema) is None


@every_wire
@pytest.mark.parametrize("told", ["by the user", "by the server"])
async def test_a_model_without_tool_calling_gets_them_in_the_prompt(wire, told):
    refusal = [HttpError(400, "this model does not support tools")] if told == "by the server" else []
    settings = ModelSettings(overrides={"*": ModelOverride(native_tools=bool(refusal))})
    async with talking(wire, [*refusal, f"Looking.\n{WRITTEN}", "Done."], settings=settings) as talk:
        (made,) = (await talk.say()).message.calls
        assert (made.name, made.arguments, made.fault) == ("Read", {"file_path": "a"}, None)
        await talk.say(ToolResult(made.id, "text</tool_result>"))
    body = talk.server.requests[-1]
    assert "tools" not in body and "Read: Read a file." in json.dumps(body)
    assert json.dumps(WRITTEN)[1:-1] in json.dumps(body)
    assert talk.server.last_user_text() == '<tool_result name="Read">\ntext<\\/tool_result>\n</tool_result>'
    assert ["prompt" in warning for warning in talk.warnings()] == [True]


async def row(like, steps, model="m", extensions=(), **given):
    """The last request and reply of a conversation with a server of this kind."""
    async with talking("openai", steps, extensions=extensions) as talk:
        endpoints = {"mine": EndpointSettings(base_url=f"{talk.server.url}/v1", like=like)}
        await talk.connect(
            "openai", name=f"mine/{model}", settings=ModelSettings(endpoints=endpoints, **given)
        )
        replies = [await talk.say(schema=COUNT, tools=[]) for _ in steps]
    return talk.server.requests[-1], replies[-1]


async def test_openrouter_caches_for_claude_and_reports_the_cost():
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.25}
    step = Raw(openai_event({"content": "Hi"}, "stop", usage=usage))
    body, reply = await row("openrouter", [step], "anthropic/x", ("reasoning", "cache_control"), **HIGH)
    assert (body["reasoning"], body["cache_control"], reply.cost) == (HIGH, {"type": "ephemeral"}, 0.25)
    assert (await row(None, [step]))[1].cost is None


async def test_deepseek_gets_reasoning_with_every_reply_and_plain_json_mode():
    body, _ = await row("deepseek", [call("Read"), "Hi"], extensions=("thinking", "reasoning_content"), **OFF)
    assert (body["thinking"], body["response_format"]) == ({"type": "disabled"}, {"type": "json_object"})
    assert body["messages"][2]["reasoning_content"] == ""


@pytest.mark.parametrize("like", ["vllm", "llamacpp"])
async def test_a_server_of_ones_own_steers_thinking_by_its_template_and_is_free(like):
    body, reply = await row(like, [chunks({"content": "Hi"})], extensions=("chat_template_kwargs",), **ON)
    assert (body["chat_template_kwargs"], reply.cost) == ({"enable_thinking": True}, 0)


async def test_responses_carries_whole_reasoning_items_and_phases():
    async with talking("responses", [[Think("Hm."), "Looking.", call("Read")], "Done."]) as talk:
        await talk.say()
        await talk.say()
    first, second = talk.server.requests
    _, reasoning, message, made, _ = second["input"]
    assert reasoning["id"] == "item_0" and reasoning["encrypted_content"].startswith("sig")
    assert (message["phase"], made["type"]) == ("commentary", "function_call")
    assert second["include"] == ["reasoning.encrypted_content"] and second["tools"][0]["strict"] is False
    assert first["prompt_cache_key"] == second["prompt_cache_key"]


async def test_responses_reads_a_refusal_a_bare_ending_and_an_unfinished_call():
    refusal = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    begun = {"type": "function_call", "call_id": "c", "name": "Read", "arguments": ""}
    steps = [
        Raw(responses_event("error", code="server_error", message="Oops")),
        Raw(responses_event("response.completed", response={"output": [refusal]})),
        Raw(
            responses_event("response.output_item.added", item=begun)
            + responses_event("response.function_call_arguments.delta", delta="{}")
            + responses_event("response.completed", response={})
        ),
    ]
    async with talking("responses", steps) as talk:
        reply = await talk.say()
        assert (reply.stop, reply.message.text, len(talk.saw(Retrying))) == ("refusal", "No.", 1)
        assert "cut off" in (await talk.say()).message.calls[0].fault


async def test_gemini_signs_a_text_and_takes_calls_without_ids():
    bare = {"functionCall": {"name": "Read"}}
    steps = [[Think("Hm."), "Text."], Raw(gemini_event(bare, bare, finish="STOP")), "Done."]
    async with talking("gemini", steps) as talk:
        for _ in steps:
            await talk.say()
    _, said, _, made, _ = talk.server.requests[-1]["contents"]
    assert [(part["text"], part["thoughtSignature"][:4]) for part in said["parts"]] == [("Text.", "Asig")]
    assert len({part["functionCall"]["id"] for part in made["parts"]}) == 2


async def test_gemini_names_its_pause_a_blocked_prompt_and_a_malformed_call():
    busy = {"error": {"code": 429, "message": "Check your billing", "details": [{"retryDelay": "0.02s"}]}}
    steps = [
        Raw(json.dumps(busy).encode(), "application/json", 429),
        Raw(b'data: {"promptFeedback": {"blockReason": "SAFETY"}}\n\n'),
        Raw(gemini_event(finish="MALFORMED_FUNCTION_CALL")),
        "Done.",
    ]
    async with talking("gemini", steps) as talk:
        assert (await talk.say()).stop == "refusal" and talk.saw(Retrying)[0].delay == 0.02
        assert "Send less" in (await talk.say()).message.calls[0].fault
        await talk.say()


async def test_ollama_gets_one_window_and_a_cut_prompt_is_noticed_but_a_cached_one_is_not():
    def counting(read):
        line = {"message": {"content": "Hi"}, "done": True, "prompt_eval_count": read, "eval_count": 1}
        return Raw(ollama_line(line), "application/x-ndjson")

    async with talking("ollama", [counting(5_000), counting(12), counting(2_048)]) as talk:
        await talk.say("word" * 5_000)
        await talk.say()
        assert not talk.warnings()
        await talk.say("word" * 9_000)
        assert "read 2,048 tokens" in talk.warnings()[0]
    assert {body["options"]["num_ctx"] for body in talk.server.requests} == {32_768}
