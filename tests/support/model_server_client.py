"""A conversation with one of our adapters, against a `ModelServer`."""

import contextlib
import os
from pathlib import Path

from msgspec.structs import replace

from jumar.core.protocols.model import Request, ToolSpec
from jumar.core.protocols.model_settings import EndpointSettings, ModelSettings
from jumar.core.types.messages import Message, Text, ToolResult
from jumar.core.types.progress import WarningMessage
from jumar.models.loader import open_model
from jumar.models.retry import RetryPolicy
from support.model_server import ModelServer, Raw
from support.model_server_streams import openai_event

NO_CACHE = Path(os.devnull)
READ = ToolSpec(
    "Read",
    "Read a file.",
    {"type": "object", "properties": {"file_path": {"type": "string"}, "limit": {"type": "integer"}}},
)


class Talk:
    def __init__(self, server):
        self.server = server
        self.messages = []
        self.shown = []
        self.model = None

    async def connect(self, wire, *, name=None, env=None, settings=None, cache=NO_CACHE, **retry_policy):
        """Open a model, in place of the one before."""
        if self.model:
            await self.model.aclose()
        settings = settings or ModelSettings()
        if wire == "responses":
            settings = replace(settings, endpoints={"openai": EndpointSettings(api="responses")})
        self.model = await open_model(
            name or self.server.model(wire),
            environ=self.server.env(wire) | (env or {}),
            cache=cache,
            settings=settings,
            emit=self.shown.append,
            confirm=None,
            retry_policy=RetryPolicy(**{"first_delay": 0.001, "max_delay": 0.004} | retry_policy),
        )

    async def say(self, *parts, **options):
        """Send the parts, or else answer the last calls. A failure leaves the conversation as it was."""
        calls = self.messages[-1].calls if self.messages else []
        parts = parts or [ToolResult(made.id, "contents") for made in calls] or ["Go on."]
        said = Message("user", tuple(Text(part) if isinstance(part, str) else part for part in parts))
        options = {"system": "Be brief.", "tools": [READ]} | options
        reply = await self.model.reply(Request(messages=[*self.messages, said], **options), self.shown.append)
        self.messages += [said, reply.message]
        return reply

    def warnings(self):
        return [warning.text for warning in self.saw(WarningMessage)]

    def saw(self, kind):
        return [progress for progress in self.shown if isinstance(progress, kind)]


@contextlib.asynccontextmanager
async def talking(wire, steps, *, split=None, pages=None, extensions=(), **options):
    with ModelServer(steps, split=split, pages=pages, extensions=extensions) as server:
        talk = Talk(server)
        await talk.connect(wire, **options)
        try:
            yield talk
        finally:
            await talk.model.aclose()


def provider_of(wire):
    return "openai" if wire == "responses" else wire


def chunks(*deltas, finish="stop"):
    """A Chat Completions stream of these deltas."""
    return Raw(b"".join([*map(openai_event, deltas), openai_event({}, finish), b"data: [DONE]\n\n"]))
