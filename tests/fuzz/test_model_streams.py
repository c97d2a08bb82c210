"""Whatever a server streams, the result is a reply that can be stored and sent on, or a `ModelError`."""

import asyncio
import contextlib
import json
import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumar.core.protocols.model import Price
from jumar.core.types.messages import Message, Text, Thinking
from jumar.models.adapters.anthropic import AnthropicReader
from jumar.models.adapters.chat import ChatReader
from jumar.models.adapters.gemini import GeminiReader
from jumar.models.adapters.ollama import OllamaReader
from jumar.models.adapters.responses import ResponsesReader
from jumar.models.adapters.tool_calls import CallAssembler, CallDraft
from jumar.models.failures import RequestFailure
from jumar.models.sse import EventSplitter, LineSplitter
from jumar.util.errors import ModelError
from support.model_server import EVERY_WIRE, STREAMS, Raw, RawCall, Think
from support.model_server_client import talking
from support.model_server_mutations import ODD, chances, chunked, mutated, spliced
from support.model_server_streams import openai_event
from support.model_server_types import SDKS

READERS = dict(
    zip(EVERY_WIRE, (AnthropicReader, ChatReader, ResponsesReader, GeminiReader, OllamaReader), strict=True)
)
ARGUMENTS = [{"file_path": ODD}, {"deep": {"list": [1, None, {}]}, "limit": 25}]
ITEMS = [Think(ODD), ODD, *(RawCall("Read", json.dumps(one), f"c{at}") for at, one in enumerate(ARGUMENTS))]
DETAILS = openai_event({"reasoning_details": [{"type": "text", "text": "a", "signature": "s"}]})
every_wire = pytest.mark.parametrize("wire", EVERY_WIRE)


def events_of(wire):
    return STREAMS[wire](ITEMS, "tool_calls", "account", 100).whole


def damaged(wire, chance):
    events = [DETAILS] * (wire == "openai") + events_of(wire)
    for _ in range(chance.randint(1, 3)):
        at, roll = chance.randrange(len(events)), chance.random()
        if roll < 0.15:
            events.insert(chance.randrange(len(events)), events[at])
        elif roll < 0.3:
            events.insert(chance.randrange(len(events)), events.pop(at))
        elif roll < 0.45:
            events[at] = spliced(events[at], chance, [b"\xff", b"\n", b"\r", b"\0", b"error:"])
        elif found := re.search(rb"\{.*\}", events[at]):
            with contextlib.suppress(ValueError):
                changed = json.dumps(mutated(json.loads(found[0]), chance)).encode()
                events[at] = events[at].replace(found[0], changed)
    return b"".join(events)


def read(wire, chunks):
    """The parts and usage of a complete reply, or None."""
    reader = READERS[wire]()
    events = [event for chunk in chunks for event in reader.splitter.feed(chunk)] + reader.splitter.finish()
    try:
        for event in events:
            if event.strip() and not reader.closed:
                list(reader.read(event))
    except (RequestFailure, ValueError, LookupError, TypeError, AttributeError):  # what the transport retries
        return None
    if not reader.complete:
        return None
    draft = reader.draft()
    return [part.finish("id") if isinstance(part, CallDraft) else part for part in draft.parts], draft.usage


@given(st.lists(st.sampled_from([b"data:", b"data: ", b"a", b":", b"\r", b"\n", b"\xc2\x85"])), chances)
def test_events_and_lines_do_not_depend_on_chunks(pieces, chance):
    body = b"".join(pieces)
    blocks = re.sub(rb"\r\n?", b"\n", body).split(b"\n\n")
    fields = [re.findall(rb"(?m)^data: ?(.*)", block) for block in blocks]
    for splitter, expected in [
        (EventSplitter(), [b"\n".join(data) for data in fields if data]),
        (LineSplitter(), body.split(b"\n")),
    ]:
        found = [event for chunk in chunked(body, chance) for event in splitter.feed(chunk)]
        assert found + splitter.finish() == expected


@every_wire
@given(chances)
def test_a_stream_reads_the_same_in_any_chunks_and_a_cut_one_is_whole_or_nothing(wire, chance):
    body = b"".join(events_of(wire))
    parts, _ = read(wire, chunked(body, chance))
    message = Message("assistant", tuple(parts))
    assert (message.text.rstrip(), [one.arguments for one in message.calls]) == (ODD.rstrip(), ARGUMENTS)
    assert "".join(part.text for part in parts if isinstance(part, Thinking)) == ODD
    cut = read(wire, [body[: chance.randrange(len(body))]])
    assert cut is None or cut[0] == parts


@every_wire
@given(chances)
def test_what_is_read_from_a_damaged_stream_can_be_stored_and_priced(wire, chance):
    if found := read(wire, [damaged(wire, chance)]):
        parts, usage = found
        stored = msgspec.json.decode(msgspec.json.encode(Message("assistant", tuple(parts))), type=Message)
        assert [one.arguments for one in stored.calls] == [
            part.arguments for part in parts if not isinstance(part, Text | Thinking)
        ]
        assert usage is None or 0 < Price(1, 1, 1, 1).cost(usage) < 10**6


@SDKS
@given(st.sampled_from(EVERY_WIRE), chances)
def test_a_conversation_continues_after_a_damaged_stream(wire, chance):
    async def converse():
        steps = [Raw(damaged(wire, chance)), "Done."]
        async with talking(wire, steps, split=lambda data: chunked(data, chance), retries=0) as talk:
            with contextlib.suppress(ModelError):
                said = (await talk.say()).message
                talk.messages[-1] = Message(said.role, said.parts)  # a damaged signature would be refused
            assert (await talk.say()).message.text == "Done."

    asyncio.run(converse())


@given(st.sampled_from(["index", "id", "both", "neither"]), st.booleans(), chances)
def test_fragments_are_sorted_into_their_calls(marked_by, name_repeated, chance):
    wanted = [chance.choice(ARGUMENTS) for _ in range(chance.randint(1, 4))]
    waiting = {at: list(filter(None, chunked(json.dumps(one), chance))) for at, one in enumerate(wanted)}
    assembler, begun = CallAssembler(), set()
    while waiting:
        # Calls begin in order, and only marked ones can be interleaved.
        at = (
            min(waiting) if marked_by == "neither" else chance.choice([n for n in waiting if n <= len(begun)])
        )
        index = at if marked_by in ("index", "both") else None
        call_id = f"c{at}" if marked_by in ("id", "both") else ""
        name = "Read" if name_repeated or at not in begun else ""
        assembler.add(index, call_id, name, waiting[at].pop(0))
        begun.add(at)
        waiting = {number: pieces for number, pieces in waiting.items() if pieces}
    calls = [call.finish("id") for call in assembler.calls]
    assert [(call.name, call.arguments) for call in calls] == [("Read", one) for one in wanted]
