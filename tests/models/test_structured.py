import json
from types import SimpleNamespace

import pytest

from jumar.core.budget import Budget, MeteredModel
from jumar.core.log import EventLog
from jumar.core.types.messages import Message, Text
from jumar.models.structured import MAX_SCHEMA_CHARS, load_schema, structured_answer
from jumar.testing import ScriptedModel
from jumar.util.errors import ModelError, UsageError
from support.model_server import ModelServer
from support.runs import assert_valid

SCHEMA = {
    "type": "object",
    "properties": {"n": {"$ref": "#/$defs/count"}},
    "required": ["n"],
    "$defs": {"count": {"type": "integer", "minimum": 1}},
}
ASKED = [Message("user", (Text("How many?"),))]


async def conformed(model, answer, messages=ASKED, schema=SCHEMA):
    log = EventLog(SimpleNamespace(append=lambda event: None))
    return await structured_answer(MeteredModel(model, Budget(), log), "Be brief.", messages, answer, schema)


@pytest.mark.parametrize("answer", [' {"n": 2}\n', '```json\n{"n": 2}\n```'])
async def test_a_valid_answer_costs_no_call(answer):
    assert await conformed(ScriptedModel([]), answer) == {"n": 2}


@pytest.mark.parametrize("messages", [[], ASKED, [*ASKED, Message("assistant", (Text("Two."),))]])
async def test_the_model_is_asked_again_with_the_error(messages):
    model = ScriptedModel(['{"n": 0}', '{"n": 1e999}', '{"n": 2}'])
    assert await conformed(model, "Two.", messages) == {"n": 2}
    first, second, third = model.requests
    assert (first.purpose, first.schema, first.tools) == ("structure", SCHEMA, ())
    assert first.messages[-2].text == "Two." and json.dumps(SCHEMA) in first.messages[-1].text
    assert "$.n, 0 is less than the minimum" in second.messages[-1].text
    assert "not a JSON number" in third.messages[-1].text
    assert_valid(third.messages)


async def test_tries_are_bounded():
    with pytest.raises(ModelError, match="not JSON"):  # as from a model that cannot stop writing newlines
        await conformed(ScriptedModel(["```json" + "\n" * 50_000 + "{"] * 3), "Two.")
    with pytest.raises(ModelError, match=r"3 tries.*'n' is a required"):
        await conformed(ScriptedModel(["{}"] * 3), "Two.")


def test_a_schema_may_be_recursive_old_or_pasted():
    tree = {"type": "object", "properties": {"kids": {"items": {"$ref": "#"}}, "$ref": {"type": "string"}}}
    old = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    for schema in (SCHEMA, tree, old, {}):
        assert load_schema(f"\ufeff{json.dumps(schema)}\r\n") == schema


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("schema.json", "not valid JSON"),
        ('{"minimum": NaN}', "not valid JSON"),
        ("[]", "not a JSON Schema object"),
        ('{"$schema": []}', "not a JSON Schema object"),
        ('{"type": "text"}', r"\$\.type"),
        ('{"pattern": "("}', r"\$\.pattern"),
        ('{"$ref": "#"}', "without end"),
        ('{"items": {"$ref": "#/$defs/absent"}}', "not a schema inside it"),
        ('{"title": "x", "items": {"$ref": "#/title"}}', "not a schema inside it"),
        pytest.param("[" * 100_000, "too deeply", id="deep"),
        pytest.param(" " * MAX_SCHEMA_CHARS + "{}", "longer than", id="long"),
    ],
)
def test_a_bad_schema_names_the_fix(text, words):
    with pytest.raises(UsageError, match=words):
        load_schema(text)


async def test_a_remote_reference_is_never_fetched():
    with ModelServer([], pages={"/schema": {}}) as server:
        schema = {"properties": {"n": {"$ref": f"{server.url}/schema"}}}
        with pytest.raises(UsageError, match="Nothing is fetched"):
            load_schema(json.dumps(schema))
        with pytest.raises(UsageError, match="Nothing is fetched"):
            await conformed(ScriptedModel([]), '{"n": 2}', schema=schema)
    assert not server.pages_asked
