from types import SimpleNamespace

import pytest

from jumar.core.budget import Budget, LimitReached, MeteredModel
from jumar.core.events import ModelReplied
from jumar.core.log import EventLog
from jumar.core.protocols.model import Request, Sample
from jumar.core.types.messages import Message, Text
from jumar.models.loader import FallbackModel
from jumar.models.sampling import SampledModel
from jumar.models.scripted import ScriptedModel
from jumar.util.errors import ModelError

PREFILL = "```python\ndef add(a, b):\n"


def ask(text="Write add, which adds two numbers.", system="", **options):
    options = {"prefill": PREFILL, "max_output_tokens": 8, "purpose": "repair"} | options
    return Request(system, [Message("user", (Text(text),))], **options)


def metered(model, **limits):
    return MeteredModel(model, Budget(**limits), EventLog(SimpleNamespace(append=lambda event: None)))


async def test_samples_share_one_reading_and_count_as_one_call(user, tiny_gguf):
    model = metered(SampledModel(FallbackModel(await user.open(tiny_gguf), [])), max_turns=1)
    samples = await model.samples(ask(temperature=50), 6)
    assert len(samples) == 6 and len({sample.text for sample in samples[:4]}) > 1
    assert all(sample.text.startswith(PREFILL) for sample in samples)
    (call,) = [event for event in model.log.events if isinstance(event, ModelReplied)]
    assert call.usage.input <= call.usage.cache_read + 2 and call.usage.output > 8
    assert model.budget.tokens == call.usage.total
    for refused in (model.samples(ask(), 2), model.likelihoods(ask(), ["a", "b"])):
        with pytest.raises(LimitReached):
            await refused


async def test_a_batch_fits_in_the_window_whatever_the_slots_held(user, tiny_gguf):
    model = metered(await user.open(tiny_gguf))
    for letter in "xy":
        samples = await model.samples(ask(letter * 600, temperature=0, max_output_tokens=1000), 4)
        assert [sample.stop for sample in samples] == ["length"] * 4
    assert (await model.ask(ask("z" * 850, temperature=0, max_output_tokens=1000))).stop == "length"
    with pytest.raises(ModelError, match="no room"):
        await model.likelihoods(ask(), ["a", "b" * 1024])


async def test_likelihoods_rank_lines(user, smol):
    model = metered(await user.open(smol[0]))
    lines = [f"    return {value}\n" for value in ("a - b", "a + b", "a + a", "a + b", "'🦉 é' + b")]
    minus, plus, twice, same, owl = await model.likelihoods(ask(), lines)
    assert 0 > plus == same > max(minus, twice) and min(minus, twice) > owl
    assert model.budget.turns == 1
    pair = await model.likelihoods(ask(), [lines[2], lines[1]])
    assert pair[1] - pair[0] == pytest.approx(plus - twice, abs=0.5)
    assert await model.likelihoods(ask(), []) == []

    # A line that is copied from the prompt is scored too, not taken on trust as a guess is.
    copied = "one, two, three, banana, 17, sofa, six"
    odd, nothing = await model.likelihoods(ask(copied, prefill="one, two, three,"), [" banana, 17", ""])
    assert odd < -0.5 and nothing == 0


async def test_alternating_prompts_stay_cached(user, tiny_gguf):
    model = metered(await user.open(tiny_gguf))
    requests = [ask(letter * 150) for letter in "xyz"]
    for request in requests:
        await model.samples(request, 4)
    for request in requests * 2:
        assert (await model.ask(request)).usage.input == 1


async def test_another_model_gives_one_sample_and_no_likelihoods():
    model = metered(ScriptedModel(["Hello."]))
    assert await model.likelihoods(ask(), ["a", "b"]) is None
    assert await model.samples(ask(prefill=""), 4) == [Sample("Hello.", "end")]
    assert model.budget.turns == 1
