"""Whatever a stream-json client sends, each request has one response and each prompt one result."""

import asyncio
import itertools
import json
import tempfile
from pathlib import Path

from hypothesis import example, given
from hypothesis import strategies as st

from jumar.core.protocols.approval import NO_ANSWER
from jumar.frontends.stream import json_lines
from jumar.frontends.stream.dispatcher import InputDispatcher
from jumar.frontends.stream.translator import OutputOptions
from jumar.frontends.stream.turn_queue import TurnQueue
from jumar.options.config import SessionConfig
from jumar.testing import ScriptedModel
from jumar.util.errors import UsageError

WORDS = [
    "",
    " ",
    "one",
    "plan",
    "default",
    "/clear",
    "/compact",
    "/x y",
    "a/b",
    "(",
    "\0",
    "\ud800",
    "Stop",
    "*",
]
text = st.sampled_from(WORDS) | st.text(max_size=5)
junk = st.recursive(
    st.none() | st.booleans() | st.sampled_from([0, -1, 10**30, 0.5, float("nan"), float("inf")]) | text,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(text, inner, max_size=2),
    max_leaves=4,
)


def shaped(required=None, **optional):
    """Mostly of the right shape, so that it gets past the first test."""
    loose = {name: st.one_of(value, value, value, junk) for name, value in optional.items()}
    return st.fixed_dictionaries(required or {}, optional=loose)


def few(items):
    return st.lists(items, max_size=2)


def of(*names):
    return st.sampled_from(names)


matcher = shaped(
    {"hookCallbackIds": few(text)}, matcher=text, timeout=of(0, -1, 1, 1e300), onFailure=of("block")
)
agent = shaped(
    {"description": text, "prompt": text}, tools=few(text), model=text, maxTurns=of(0, 1), skills=few(text)
)
initialize = shaped(
    {"subtype": of("initialize")},
    hooks=st.dictionaries(
        of("PreToolUse", "Stop", "SessionStart", "UserPromptSubmit", "X"), few(matcher), max_size=2
    ),
    agents=st.dictionaries(text, agent, max_size=2),
    skills=few(text),
    systemPrompt=text | few(text),
    appendSystemPrompt=text,
    jsonSchema=shaped(type=of("object", "string"), properties=junk, **{"$ref": of("#", "#/x")}),
)
request = st.one_of(
    shaped({"subtype": of("interrupt", "get_context_usage", "mcp_status") | junk}),
    shaped({"subtype": of("set_permission_mode"), "mode": text}),
    shaped({"subtype": of("set_model")}, model=text),
    shaped({"subtype": of("rewind_files"), "user_message_id": text}, dry_run=st.booleans()),
    shaped({"subtype": of("mcp_toggle", "mcp_reconnect"), "serverName": text}, enabled=st.booleans()),
    shaped({"subtype": of("stop_task"), "task_id": text}),
    junk,
)
source = shaped({"type": of("base64", "text")}, data=text | of("iVBORw0KGgo=", "R0lGODlh"))
block = shaped({"type": of("text", "image", "document")}, text=text, source=source)
frame = st.one_of(
    shaped({"type": of("user"), "message": shaped({"content": text | few(block) | junk})}, uuid=text),
    shaped({"type": of("control_request"), "request": request}, request_id=text),
    shaped({"type": of("control_response", "keep_alive") | junk}, response=shaped(request_id=text)),
    junk,
)


def not_json(word):
    raise AssertionError(f"{word} is not JSON")


async def converse(frames, directory):
    sent, made = [], []

    def send(frame):
        sent.append(json.loads(json_lines._encode(frame), parse_constant=not_json))

    async def refuse(_):
        return NO_ANSWER

    def make(options, client):
        made.append(TurnQueue(options, send, OutputOptions(user_messages=True), client, None, lambda _: None))
        return made[0]

    (directory / "project").mkdir()
    options = SessionConfig(
        model=ScriptedModel(itertools.repeat('"Done."')),
        workspace=directory / "project",
        environ={"HOME": str(directory / "home")},
        sandbox="none",
        approver=refuse,
    )
    dispatcher = InputDispatcher(options, make, send, lambda _: None)
    for one in [*frames, None]:
        dispatcher.receive(one)
    try:
        return await asyncio.wait_for(dispatcher.run(), 20), sent
    finally:
        for turns in made:
            await turns.session.aclose()


@example(None, [{"type": "control_request", "request_id": float("nan")}])
@example(
    {"subtype": "initialize", "jsonSchema": {"$ref": "#"}}, [{"type": "user", "message": {"content": "a"}}]
)
@given(st.none() | initialize, st.lists(frame, max_size=5))
def test_each_line_is_answered_once(first, later):
    given = [{"type": "control_request", "request_id": "i", "request": first}] * bool(first) + later
    frames = [json_lines._decode(1, json.dumps(one)) for one in given]
    with tempfile.TemporaryDirectory() as directory:
        code, sent = asyncio.run(converse(frames, Path(directory)))
    assert not [one for one in sent if "Unexpected " in str(one) or one.get("reason") == "harness_error"]
    responses = [one["response"] for one in sent if one["type"] == "control_response"]
    if first and isinstance(frames[0], dict) and responses[0]["subtype"] == "error":
        assert (code, len(responses)) == (2, 1)
        return
    kinds = ["user" if isinstance(one, UsageError) else one["type"] for one in frames]
    assert len(responses) == kinds.count("control_request")
    assert [one["type"] for one in sent].count("result") == kinds.count("user")


@given(few(st.text()), of("utf-8", "utf-8-sig", "utf-16"), of("\n", "\r\n"), st.integers(0, 1 << 17))
def test_lines_read_alike_however_they_are_saved(texts, encoding, end, padding):
    frames = [{"type": "é" * padding + one} for one in texts]
    with tempfile.TemporaryFile() as file:
        file.write(end.join(json.dumps(one, ensure_ascii=False) for one in frames).encode(encoding))
        file.seek(0)
        assert [
            json_lines._decode(1, line) for line in json_lines._lines(file.fileno()) if line.strip()
        ] == frames
