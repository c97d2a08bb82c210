"""The makers' own clients must read each stream as our adapters do."""

import asyncio
import json
import random
import ssl

import pytest

from jumar.core.types.messages import Thinking, Usage
from jumar.models.sse import EventSplitter
from support.model_server import EVERY_WIRE, Raw, Stopped, Think, call
from support.model_server_client import talking
from support.model_server_mutations import chunked
from support.model_server_types import SDKS

pytestmark = SDKS
ODD = "é 😀 \u2028 \u2029 \x85 data: \r\n\n"
STEPS = [
    "Plain.",
    f"Odd {ODD} text",
    call("Read"),
    [Think(f"Hm {ODD}"), "Both.", call("Read", file_path=ODD), call("Read", deep={"list": [1, None, 2.5]})],
    Stopped("Cut sho", "length"),
    Stopped("I cannot", "refusal"),
]
SPLITS = [
    lambda data: [data[at : at + 1] for at in range(len(data))],
    lambda data: chunked(data.replace(b"\n", b"\r\n"), random.Random(len(data))),
]
ASK = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
TOOL = {"type": "function", "function": {"name": "Read"}}
OPTIONS = {"api_key": "dummy", "default_headers": {"x-jumar-purpose": "work"}, "max_retries": 0}


def plain_client():
    import httpx2

    return httpx2.Client(verify=False, trust_env=False)


def anthropic_reads(url):
    import anthropic

    client = anthropic.Anthropic(base_url=url, http_client=plain_client(), **OPTIONS)
    with client, client.messages.stream(**ASK) as stream:
        message = stream.get_final_message()
    blocks, usage = message.content, message.usage
    return (
        "".join(block.text for block in blocks if block.type == "text"),
        "".join(block.thinking for block in blocks if block.type == "thinking"),
        [(block.name, block.input) for block in blocks if block.type == "tool_use"],
        {"end_turn": "end", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "refusal"}[
            message.stop_reason
        ],
        Usage(usage.input_tokens, usage.output_tokens, usage.cache_read_input_tokens),
    )


def openai_reads(url):
    import openai

    client = openai.OpenAI(base_url=f"{url}/v1", http_client=plain_client(), **OPTIONS)
    with client, client.chat.completions.stream(**ASK) as stream:
        completion = stream.until_done().current_completion_snapshot
    (choice,), usage = completion.choices, completion.usage
    cached = usage.prompt_tokens_details.cached_tokens
    return (
        choice.message.content,
        getattr(choice.message, "reasoning_content", ""),
        [(one.function.name, json.loads(one.function.arguments)) for one in choice.message.tool_calls or ()],
        {"stop": "end", "content_filter": "refusal"}.get(choice.finish_reason, choice.finish_reason),
        Usage(usage.prompt_tokens - cached, usage.completion_tokens, cached),
    )


def responses_reads(url):
    import openai

    client = openai.OpenAI(base_url=f"{url}/v1", http_client=plain_client(), **OPTIONS)
    said = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}]
    with client, client.responses.stream(model="m", input=said, store=False, max_output_tokens=16) as stream:
        events = list(stream)
    response = events[-1].response
    usage, reason = response.usage, response.incomplete_details and response.incomplete_details.reason
    cached = usage.input_tokens_details.cached_tokens
    calls = [(one.name, json.loads(one.arguments)) for one in response.output if one.type == "function_call"]
    return (
        "".join(event.delta for event in events if event.type == "response.output_text.delta"),
        "".join(part.text for one in response.output if one.type == "reasoning" for part in one.summary),
        calls,
        {"max_output_tokens": "length", "content_filter": "refusal"}.get(reason) or ending(calls),
        Usage(usage.input_tokens - cached, usage.output_tokens, cached),
    )


def gemini_reads(url):
    from google import genai

    plain = {"verify": unchecked(), "trust_env": False}
    options = {"base_url": url, "headers": OPTIONS["default_headers"], "client_args": plain}
    options["async_client_args"] = plain | {"ssl": unchecked()}
    with genai.Client(api_key="dummy", vertexai=False, http_options=options) as client:
        config = {"max_output_tokens": 9, "automatic_function_calling": {"disable": True}}
        chunks = list(client.models.generate_content_stream(model="m", contents="Hi", config=config))
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    calls = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
    usage, reason = chunks[-1].usage_metadata, chunks[-1].candidates[0].finish_reason
    cached = usage.cached_content_token_count
    return (
        "".join(part.text or "" for part in parts if not part.thought),
        "".join(part.text for part in parts if part.thought),
        calls,
        {"MAX_TOKENS": "length", "SAFETY": "refusal"}.get(reason.value) or ending(calls),
        Usage(
            usage.prompt_token_count - cached,
            usage.candidates_token_count + usage.thoughts_token_count,
            cached,
        ),
    )


def ollama_reads(url):
    import ollama

    headers = OPTIONS["default_headers"] | {"authorization": "Bearer dummy"}
    with ollama.Client(url, headers=headers, verify=False, trust_env=False) as client:
        chunks = list(client.chat("m", ASK["messages"], stream=True, options={"num_ctx": 9}, tools=[TOOL]))
    made = [one.function for chunk in chunks for one in chunk.message.tool_calls or ()]
    return (
        "".join(chunk.message.content for chunk in chunks),
        "".join(chunk.message.thinking or "" for chunk in chunks),
        [(one.name, one.arguments) for one in made],
        "length" if chunks[-1].done_reason == "length" else ending(made),
        Usage(chunks[-1].prompt_eval_count, chunks[-1].eval_count),
    )


def ending(calls):
    return "tool_calls" if calls else "end"


def unchecked():
    """Plain HTTP has no use for the certificates that would be loaded."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def for_the_sdk(server, wire):
    """These two SDKs take U+2028 and its kin for ends of lines, so they get them as JSON escapes."""
    body = server.last_stream.body
    for character in "\u2028\u2029\x85" if wire in ("gemini", "ollama") else "":
        body = body.replace(character.encode(), b"\\u%04x" % ord(character))
    return Raw(body)


READERS = {
    "anthropic": anthropic_reads,
    "openai": openai_reads,
    "responses": responses_reads,
    "gemini": gemini_reads,
    "ollama": ollama_reads,
}


@pytest.mark.parametrize("wire", EVERY_WIRE)
async def test_the_sdk_reads_what_we_read(wire):
    for step, split in [*((step, None) for step in STEPS), *((STEPS[3], split) for split in SPLITS)]:
        async with talking(wire, [step, lambda _: for_the_sdk(talk.server, wire)], split=split) as talk:
            reply = await talk.say()
            theirs = await asyncio.to_thread(READERS[wire], talk.server.url)
        thought = "".join(part.text for part in reply.message.parts if isinstance(part, Thinking))
        calls = [(one.name, one.arguments) for one in reply.message.calls]
        assert (reply.message.text, thought, calls, reply.stop, reply.usage) == theirs


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_events_split_at_any_byte(newline):
    body = "\ufeffdata: a\u2028\ndata:b\n\n: ping\n\nevent: x\ndata:  c\n\ndata: d".encode().replace(
        b"\n", newline
    )
    for at in range(len(body)):
        splitter = EventSplitter()
        events = splitter.feed(body[:at]) + splitter.feed(body[at:]) + splitter.finish()
        assert events == ["a\u2028\nb".encode(), b" c", b"d"]


@pytest.mark.parametrize("wire", ["gemini", "ollama"])  # each sends a call in one event
async def test_an_event_may_pass_a_mebibyte(wire):
    async with talking(wire, [call("Read", file_path="x" * 1_500_000)]) as talk:
        assert len((await talk.say()).message.calls[0].arguments["file_path"]) == 1_500_000
