"""For tests of compaction: an agent with no tools or workspace, and ways to look at requests."""

import itertools
import json

import msgspec

from jumar.context.compaction.compactor import CompactingModel
from jumar.core.budget import Budget, MeteredModel
from jumar.core.conversation import Conversation
from jumar.core.events import Compacted, Event, Notice, ToolFinished
from jumar.core.log import EventLog
from jumar.core.protocols.model import ToolSpec
from jumar.core.types.messages import Text, ToolResult
from jumar.testing import ScriptedModel, call
from jumar.util.large_output import OutputStore

SYSTEM = "You are a coding agent. " * 400  # with the tool, about as large as the real preamble
TOOLS = (ToolSpec("Make", "Makes output.", {"type": "object", "properties": {"size": {"type": "integer"}}}),)


def make(size):
    """A call whose result has that many characters."""
    return call("Make", size=size)


def scripted(steps, window, summaries=None):
    summaries = itertools.repeat("The notes.") if summaries is None else summaries
    return ScriptedModel(steps, context_window=window, asides={"compaction": summaries})


def text_in(messages):
    parts = (part for message in messages for part in message.parts)
    return "\n".join(part.text for part in parts if isinstance(part, Text | ToolResult))


def units_of(body):
    """A request's tools, system prompt and messages, each as JSON without cache markers."""
    units = map(json.dumps, [body.get("tools"), body.get("system"), *body["messages"]])
    return [unit.replace(', "cache_control": {"type": "ephemeral"}', "") for unit in units]


class Lines(list):
    def append(self, event):
        super().append(msgspec.json.encode(event))


class Rig:
    def __init__(self, directory, model, *events, system=SYSTEM, agent="", **options):
        self.model, self.system, self.options = model, system, options
        self.journal, self.outputs = Lines(), OutputStore(directory)
        self.log = EventLog(self.journal).for_agent(agent)
        self.conversation = Conversation(agent=agent)
        self.log.listeners.append(self.conversation.apply)
        self.record(*events)

    @property
    def compactor(self):
        metered = MeteredModel(self.model, Budget(), self.log)
        return CompactingModel(
            self.system, TOOLS, self.conversation, metered, self.log, self.outputs, **self.options
        )

    def record(self, *events):
        for event in events:
            self.log.record(event)

    async def work(self):
        compactor = self.compactor
        while calls := (await compactor.ask()).message.calls:
            for made in calls:
                line, size = f"output of {made.id}\n", made.arguments["size"]
                self.record(ToolFinished(ToolResult(made.id, (line * (size // len(line) + 1))[:size])))

    def replayed(self):
        """The view that a new process would build."""
        return Conversation([msgspec.json.decode(line, type=Event) for line in self.journal], self.log.agent)

    @property
    def compactions(self):
        return [event for event in self.log.events if isinstance(event, Compacted)]

    @property
    def steps(self):
        return [event.step for event in self.compactions]

    @property
    def notices(self):
        return "\n".join(event.text for event in self.log.events if isinstance(event, Notice))

    @property
    def last(self):
        return text_in(self.model.requests[-1].messages)
