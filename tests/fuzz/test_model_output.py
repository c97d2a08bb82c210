"""Arguments, calls written as text, schemas, error replies and GGUF headers."""

import contextlib
import json
import math
import struct

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumar.core.protocols.model import ToolSpec
from jumar.models.adapters.text_calls import recover_calls
from jumar.models.adapters.tool_calls import CUT_OFF, parse_arguments
from jumar.models.endpoint import find_endpoint
from jumar.models.failures import from_response
from jumar.models.local.schemas import describe, reply_schema
from jumar.models.local.serve import read_metadata
from jumar.models.providers import PROVIDERS
from jumar.models.retry import RetryPolicy
from jumar.models.schemas import openai_format, strict_subset
from jumar.tools.mcp.catalogue import UnusableSchema, portable_schema
from jumar.util.errors import UsageError
from support.model_server_mutations import ODD, chances, mutated, spliced

TAGS = ["<tool_call>", "</tool_call>", "<function=Read>", "</function>", "<parameter=n>", "</parameter>"]
PIECES = [*TAGS, *'\n"\\{}[],:', "```", "NaN", "1e999", "\\ud800", "[" * 400, "9" * 5000]
SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "pattern": "a"},
        "n": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "tree": {"$ref": "#/$defs/Tree"},
        "pick": {
            "oneOf": [{"const": 1}, {"enum": ["a"]}, {"type": ["array", "null"], "items": {"enum": [2]}}]
        },
    },
    "required": ["path", "n"],
    "$defs": {"Tree": {"type": "object", "properties": {"kid": {"$ref": "#/$defs/Tree"}}}},
}
READ = ToolSpec("Read", "Read a file.", SCHEMA)
texts = st.lists(st.sampled_from([*PIECES[:-2], "a", ODD])).map("".join)
values = st.sampled_from([None, True, False, -1.5e-7, 10**30, [], {}, [{"a": [None]}]]) | texts
objects = st.dictionaries(texts, values, max_size=3)


@given(objects, st.booleans(), chances)
def test_arguments_are_whole_or_called_cut_off(arguments, escaped, chance):
    text = json.dumps(arguments, ensure_ascii=escaped)
    assert parse_arguments(text) == parse_arguments(json.dumps(text)) == arguments
    with pytest.raises(ValueError) as caught:
        parse_arguments(text[: chance.randrange(1, len(text))])
    assert str(caught.value) == CUT_OFF


@given(chances)
def test_damaged_arguments_are_refused_or_survive_the_journal(chance):
    text = spliced(json.dumps(mutated({"a": [1, {"b": ODD}], "c": 2.5}, chance)), chance, PIECES)
    try:
        arguments = parse_arguments(text)
    except ValueError as error:
        assert "did not run" in str(error) and len(str(error)) < 400
    else:
        assert msgspec.json.decode(msgspec.json.encode(arguments), type=dict) == arguments


@given(objects)
def test_a_tagged_call_is_recovered_whatever_it_holds_but_not_from_a_code_block(arguments):
    text = f"<tool_call>{json.dumps({'name': 'Read', 'arguments': arguments})}</tool_call>"
    words, calls = recover_calls(f"Reading.\n{text}\n{text}", [READ])
    assert (words, [call.finish("id").arguments for call in calls]) == ("Reading.", [arguments] * 2)
    assert recover_calls(f"So:\n```\n{text}\n```", [READ])[1] == []


@given(chances)
def test_a_damaged_call_in_text_loses_no_text_and_runs_no_unknown_tool(chance):
    written = json.dumps({"name": "Read", "arguments": {"path": ODD}})
    xml = "<function=Read>\n<parameter=n>\n1\n</parameter>\n<parameter=pick>[2]</parameter></function>"
    text = chance.choice([written, xml, *(f"So.\n<tool_call>{one}</tool_call>" for one in (written, xml))])
    for _ in range(chance.randint(0, 2)):
        text = spliced(text, chance, PIECES)
    fields = {name: mutated(field, chance) for name, field in SCHEMA["properties"].items()}
    words, calls = recover_calls(text, [ToolSpec("Read", "", SCHEMA | {"properties": fields})])
    assert text.startswith(words) and (calls or words == text)
    assert all(made.fault or made.name == "Read" for made in (call.finish("id") for call in calls))


@given(chances)
def test_any_schema_can_be_offered(chance):
    schema = chance.choice([SCHEMA, {"anyOf": [SCHEMA, {"$ref": "#/$defs/Tree"}], "$defs": SCHEMA["$defs"]}])
    for _ in range(chance.randint(1, 3)):
        schema = changed if isinstance(changed := mutated(schema, chance), dict) else schema
    before, tool = json.dumps(schema), ToolSpec("Tool", "", schema)
    with contextlib.suppress(UnusableSchema):
        plain = portable_schema(schema)
        assert plain["type"] == "object" and isinstance(plain["properties"], dict)
        assert not plain.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
    assert (strict_subset(schema) or {"additionalProperties": False})["additionalProperties"] is False
    assert (openai_format(schema) is None) == (schema.get("type") != "object")
    assert describe(tool).startswith("- Tool ") and "$ref" not in reply_schema([tool])["anyOf"][0]
    assert json.dumps(schema) == before


@given(st.sampled_from([200, 302, 400, 401, 404, 413, 429, 500, 529]), chances)
def test_any_error_reply_gives_a_short_safe_message_and_a_bounded_pause(status, chance):
    said = "maximum context length is 4,096 tokens \x1b[2J dummy-key"
    error = {"message": said, "code": 400, "metadata": {"raw": json.dumps([{"detail": said}])}}
    body = json.dumps(mutated({"error": error, "retryDelay": "3s"}, chance))
    body = spliced(body, chance, PIECES) if chance.random() < 0.5 else body
    pause = chance.choice(["3", "1e3", "Sun, 06 Nov 2094 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"])
    for _ in range(2):
        pause = spliced(pause, chance, [*"-+ ,:.9", "inf", "99999999999", "+9999"])
    failure = from_response(status, {chance.choice(["retry-after", "retry-after-ms"]): pause}, body.encode())
    error = failure.to_error(find_endpoint(PROVIDERS[0], {"ANTHROPIC_API_KEY": "dummy-key"}), "model")
    assert len(str(error)) < 1_000 and str(error).isprintable() and "dummy-key" not in str(error)
    assert 256 <= (error.window or 256) < 10**9 and math.isfinite(error.retry_after or 0)
    assert 0 < (RetryPolicy().delay(failure, []) or 1) <= 300


def gguf_text(text):
    return struct.pack("<Q", len(text)) + text


HEADER = b"".join(
    [
        struct.pack("<4sIQQ", b"GGUF", 3, 0, 4),
        *(gguf_text(b"name"), struct.pack("<I", 8), gguf_text(b"tiny")),
        *(gguf_text(b"window"), struct.pack("<II", 4, 512)),
        *(gguf_text(b"types"), struct.pack("<IIQii", 9, 5, 2, 1, 3)),
        *(gguf_text(b"tokens"), struct.pack("<IIQ", 9, 8, 2), gguf_text(b"a"), gguf_text(b"b")),
    ]
)


@given(chances)
def test_a_gguf_header_is_read_or_called_damaged(tmp_path, chance):
    path = tmp_path / "model.gguf"
    path.write_bytes(HEADER)
    assert read_metadata(path) == {"name": "tiny", "window": 512, "types": (1, 3), "tokens": ["a", "b"]}
    path.write_bytes(HEADER[: chance.randrange(len(HEADER))])
    with pytest.raises(UsageError, match=r"model\.gguf is"):
        read_metadata(path)
    pieces = [b"\xff", b"\xff" * 8, b"\x09", b"\x08", b"\x7f", struct.pack("<IQ", 9, 1) * 2_000]
    path.write_bytes(spliced(spliced(HEADER, chance, pieces), chance, pieces))
    with contextlib.suppress(UsageError):
        assert all(isinstance(key, str) for key in read_metadata(path))


def test_repetitive_input_does_not_hang():
    for text in (
        f"<function=Read>{' ' * 500_000}x</function>",
        f"<function=Read>{'<parameter=a>' * 50_000}</function>",
        '<tool_call>{"\\"</tool_call>' * 50_000,
    ):
        assert "malformed" in recover_calls(text, [READ])[1][0].error
    levels = {
        f"D{at}": {"properties": {f"p{n}": {"$ref": f"#/$defs/D{at + 1}"} for n in range(30)}}
        for at in range(8)
    }
    assert len(describe(ToolSpec("Tool", "", {"$ref": "#/$defs/D0", "$defs": levels}))) < 50_000
