"""Attributes by OpenTelemetry's conventions for generative AI. Ours begin with `jumar.`."""

import json
from typing import Any

from jumar.core.events import CheckRan, ModelReplied
from jumar.core.types.messages import Text, ToolCall
from jumar.core.usage import Spent
from jumar.observability.redaction import Redaction
from jumar.observability.tracing.setup import Setup
from jumar.observability.tracing.span import Attributes

_PROVIDERS = {"gemini": "gcp.gemini", "bedrock": "aws.bedrock", "mistral": "mistral_ai", "xai": "x_ai"}
_FINISHES = {"end": "stop", "tool_calls": "tool_call", "length": "length", "refusal": "content_filter"}


def of_model(model: str) -> Attributes:
    provider, _, name = model.partition("/")
    name = name.rpartition("/")[2] if name.startswith(("/", "~", ".")) else name  # a model in a file
    return {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": name or model}


def of_reply(reply: ModelReplied) -> Attributes:
    usage = reply.usage
    return {
        "gen_ai.response.finish_reasons": [_FINISHES[reply.stop]],
        "gen_ai.usage.input_tokens": usage.total - usage.output,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read or None,
        # The conventions are moving from the first name to the second.
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write or None,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write or None,
        "jumar.purpose": reply.purpose,
        "jumar.cost_usd": reply.cost,
    }


def of_totals(spent: Spent) -> Attributes:
    """Under names of our own, or a backend that adds up a trace's usage would count it twice."""
    return {
        "jumar.total.model_calls": spent.calls,
        "jumar.total.tokens": spent.usage.total,
        "jumar.total.cost_usd": spent.cost,
    }


def of_check(ran: CheckRan) -> Attributes:
    run = ran.run
    return {
        "jumar.check.phase": ran.phase,
        "process.exit.code": run.exit_code,
        "jumar.check.passed": len(run.ids("passed")) if run.report else None,
        "jumar.check.failed": len(run.ids("failed")) if run.report else None,
    }


class Content:
    """The one way by which the words of a person, a model or a tool get into a span."""

    def __init__(self, setup: Setup, redaction: Redaction) -> None:
        self._setup, self._redaction = setup, redaction

    def prompt(self, text: str) -> Attributes:
        message = {"role": "user", "parts": [{"type": "text", "content": text}]}
        return self.of("gen_ai.input.messages", [message]) if text else {}

    def reply(self, reply: ModelReplied) -> Attributes:
        parts = [
            {"type": "text", "content": part.text}
            if isinstance(part, Text)
            else {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments}
            for part in reply.message.parts
            if isinstance(part, Text | ToolCall)
        ]
        message = {"role": "assistant", "parts": parts, "finish_reason": _FINISHES[reply.stop]}
        return self.of("gen_ai.output.messages", [message])

    def of(self, name: str, value: Any) -> Attributes:
        if not self._setup.content:
            return {}
        cleaned = self._redaction.data(value, self._setup.most_chars)
        return {name: cleaned if isinstance(cleaned, str) else json.dumps(cleaned, ensure_ascii=False)}
