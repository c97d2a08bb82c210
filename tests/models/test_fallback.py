import asyncio

import pytest

from jumar.core.protocols.model import Request
from jumar.core.protocols.model_settings import ModelSettings
from jumar.core.types.messages import Message, Text
from jumar.core.types.progress import Retrying
from jumar.models.loader import FallbackModel
from jumar.testing import ScriptedModel
from jumar.util.errors import ModelError, UsageError
from support.model_server import HttpError, Think, call
from support.model_server_client import talking
from support.model_server_types import SDKS

pytestmark = SDKS
BUSY = [HttpError(529, "Overloaded", "overloaded_error")] * 5


async def test_another_provider_takes_over_in_mid_turn_and_stays():
    async with talking("anthropic", [[Think("Hm."), call("Read")], *BUSY, "Done.", "Again."]) as talk:
        settings = ModelSettings(fallback=("gemini/sonnet",))
        await talk.connect("anthropic", env=talk.server.env("gemini"), settings=settings)
        await talk.say()
        assert talk.model.info.name == "anthropic/claude-sonnet-5-5"
        assert [(await talk.say()).message.text for _ in range(2)] == ["Done.", "Again."]
        assert (talk.model.info.name, talk.model.info.price.output) == ("gemini/gemini-4-hydrogen", 7.5)
    (warning,) = talk.warnings()
    assert "claude-sonnet-5-5 is overloaded, so gemini/gemini-4-hydrogen takes over" in warning
    assert len(talk.saw(Retrying)) == 5 and talk.server.results() == ["contents"]


async def test_under_a_budget_a_model_of_unknown_price_does_not_take_over():
    settings = ModelSettings(fallback=("anthropic/mystery", "anthropic/haiku"), budgeted=True)
    async with talking("anthropic", [*BUSY, "Done."], settings=settings) as talk:
        assert (await talk.say()).cost > 0
    assert "cannot be enforced with anthropic/mystery" in " ".join(talk.warnings())
    assert talk.server.requests[-1]["model"] == "claude-haiku-5-5"


async def test_a_short_overload_and_other_errors_do_not_hand_over_and_the_last_error_is_raised():
    steps = [*BUSY[:4], "Fine.", HttpError(401), *BUSY * 2, *BUSY[:4]]
    async with talking("anthropic", steps, settings=ModelSettings(fallback=("haiku",))) as talk:
        await talk.say()
        with pytest.raises(ModelError, match="401"):
            await talk.say()
        assert not talk.warnings()
        with pytest.raises(ModelError, match="Overloaded"):
            await talk.say()
    assert talk.server.requests[-1]["model"] == "claude-haiku-5-5"


async def test_a_fallback_that_cannot_work_is_found_at_the_start():
    async with talking("ollama", [], settings=ModelSettings(fallback=("haiku",))) as talk:
        assert "no fallback" in talk.warnings()[0]
        with pytest.raises(UsageError, match="GEMINI_API_KEY"):
            await talk.connect("ollama", settings=ModelSettings(fallback=("gemini/x",)))


async def test_agents_side_by_side_hand_over_once_past_a_model_that_will_not_open():
    shown, opened = [], []

    async def missing(_):
        raise UsageError("Not installed.")

    async def spare(_):
        opened.append(ScriptedModel(["Hi"] * 3))
        await asyncio.sleep(0)
        return opened[-1]

    model = FallbackModel(ScriptedModel([ModelError("overloaded", "Busy")] * 3), [missing, spare, spare])
    request = Request("", [Message("user", (Text("Hi"),))])
    replies = await asyncio.gather(*(model.reply(request, shown.append) for _ in range(3)))
    assert [reply.message.text for reply in replies] == ["Hi"] * 3
    assert len(opened) == 1 and "Not installed." in shown[0].text


async def test_a_reply_that_was_under_way_at_the_hand_over_stays_the_first_models():
    first, spare = (
        ScriptedModel([ModelError("overloaded", "Busy"), "Late."]),
        ScriptedModel(["Hi"], small=True),
    )

    async def open_spare(_):
        return spare

    model, request = FallbackModel(first, [open_spare]), Request("", [Message("user", (Text("Hi"),))])
    replies = await asyncio.gather(*(model.reply(request, [].append) for _ in range(2)))
    assert [(reply.message.text, reply.replied_by) for reply in replies] == [
        ("Hi", spare.info),
        ("Late.", first.info),
    ]
