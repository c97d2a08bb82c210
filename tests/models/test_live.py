"""The contract against real services, with the user's keys. Run by scripts/test-live, which names them."""

import base64
import contextlib
import io
import json
import os

import pytest

from jumar.core.protocols.model import Request, ToolSpec
from jumar.core.protocols.model_settings import ModelSettings
from jumar.core.types.messages import Image, Message, Text, ToolCall, ToolResult
from jumar.core.types.progress import WarningMessage
from jumar.models.loader import open_model
from jumar.util.errors import ModelError

NAMES = os.environ.get("JUMAR_LIVE_MODELS", "").split()
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("name", NAMES)]
DOOR = {"type": "object", "properties": {"door": {"type": "string"}}, "required": ["door"]}
CODE = ToolSpec("door_code", "Get the code of a door.", DOOR)


@pytest.fixture
async def ask(name, tmp_path):
    """Fails if the service made the adapter change its request."""
    shown = []
    settings = ModelSettings(effort="low")
    model = await open_model(
        name, environ=os.environ, cache=tmp_path, emit=print, confirm=None, settings=settings
    )

    async def ask(messages, **options):
        reply = await model.reply(
            Request("Be brief.", messages, **{"max_output_tokens": 4_096} | options), shown.append
        )
        assert not [one for one in shown if isinstance(one, WarningMessage)]
        return reply

    ask.info = model.info
    async with contextlib.aclosing(model):
        yield ask


def user(*parts):
    return Message("user", tuple(Text(part) if isinstance(part, str) else part for part in parts))


async def test_calls_their_results_and_the_reasoning_between(ask):
    codes = {"red": "4729", "blue": "8153"}
    messages = [user('Get the codes of the doors "red" and "blue", and tell me both.')]
    for _ in range(4):
        reply = await ask(messages, tools=[CODE])
        if not reply.message.calls:
            break
        results = (ToolResult(made.id, codes[made.arguments["door"]]) for made in reply.message.calls)
        messages += [reply.message, user(*results)]
    assert all(code in reply.message.text for code in codes.values())
    assert reply.usage.output > 0 and (reply.cost is not None or ask.info.price is None)


async def test_a_call_from_another_model_is_accepted(ask):
    made = Message("assistant", (ToolCall("call_1", "door_code", {"door": "red"}),), "elsewhere")
    messages = [user("What is the red door's code?"), made, user(ToolResult("call_1", "4729"))]
    assert "4729" in (await ask(messages, tools=[CODE])).message.text


async def test_a_schema(ask):
    reply = await ask([user("Name the green door.")], schema=DOOR)
    assert "green" in json.loads(reply.message.text)["door"].lower()


async def test_an_image(ask):
    import PIL.Image

    if not ask.info.vision:
        pytest.skip("the model has no vision")
    PIL.Image.new("RGB", (64, 64), "red").save(file := io.BytesIO(), "PNG")
    image = Image("image/png", base64.b64encode(file.getvalue()).decode())
    assert "red" in (await ask([user("What colour is this?", image)])).message.text.lower()


async def test_the_output_limit(ask):
    assert (await ask([user("Count from 1 to 500, in words.")], max_output_tokens=32)).stop == "length"


async def test_an_unknown_model(ask, tmp_path):
    name = ask.info.name.partition("/")[0] + "/no-such-model"
    model = await open_model(name, environ=os.environ, cache=tmp_path, emit=print, confirm=None)
    async with contextlib.aclosing(model):
        with pytest.raises(ModelError) as caught:
            await model.reply(Request("", [user("Hi")]), print)
    assert caught.value.kind in ("unknown_model", "bad_request")
