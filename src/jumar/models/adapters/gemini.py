"""Requests in the format of Gemini's generateContent."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import msgspec

from jumar.core.protocols.model import Request, ToolSpec
from jumar.core.types.messages import Image, Message, Text, Thinking, ToolCall, ToolResult
from jumar.models.adapters.base import gemini_models, with_messages
from jumar.models.adapters.gemini_stream import SIGNATURE, GeminiReader
from jumar.models.adapters.quirks import Quirks
from jumar.models.endpoint import Endpoint

# A step's first call must be signed. Google documents this value for calls that Gemini did not make.
_UNSIGNED = {SIGNATURE: "skip_thought_signature_validator"}


class GeminiWire:
    def __init__(self, endpoint: Endpoint, model: str, dialect: Quirks) -> None:
        name = quote(model.removeprefix("models/"), safe="")
        self.url = f"{gemini_models(endpoint.url)}/{name}:streamGenerateContent?alt=sse"
        self._dialect = dialect

    def encode(self, message: Message, tools: Mapping[str, str]) -> bytes:
        if message.role == "assistant":
            return msgspec.json.encode({"role": "model", "parts": list(_assistant(message))})
        return msgspec.json.encode({"role": "user", "parts": list(_user(message, tools))})

    def body(self, request: Request, messages: Sequence[bytes], max_tokens: int) -> bytes:
        config: dict[str, Any] = {"maxOutputTokens": max_tokens}
        if thinking := self._thinking():
            config["thinkingConfig"] = thinking
        if self._dialect.temperature and request.temperature is not None:
            config["temperature"] = request.temperature
        if request.stop:
            config["stopSequences"] = request.stop
        if request.schema is not None and self._dialect.schema:
            config |= {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
        fields: dict[str, Any] = {"generationConfig": config}
        if request.tools:
            fields["tools"] = [{"functionDeclarations": [_tool(tool) for tool in request.tools]}]
        if request.system.strip():
            fields["systemInstruction"] = {"parts": [{"text": request.system}]}
        return with_messages(fields, messages, "contents")

    def reader(self) -> GeminiReader:
        return GeminiReader()

    def _thinking(self) -> dict[str, Any]:
        dialect = self._dialect
        if dialect.thinking is False:
            return {"thinkingBudget": 0} if dialect.reasoning == "budget" else {"thinkingLevel": "MINIMAL"}
        config: dict[str, Any] = {}
        if dialect.summaries and dialect.reasoning in ("levels", "budget"):
            config["includeThoughts"] = True
        if dialect.reasoning == "budget":
            return config | ({"thinkingBudget": dialect.budget} if dialect.budget else {})
        level = "xhigh" if dialect.effort == "max" else dialect.effort
        return config | ({"thinkingLevel": level.upper()} if level else {})


def _assistant(message: Message) -> Iterator[dict[str, Any]]:
    for_text: dict[str, Any] = {}
    for_call = _UNSIGNED
    for part in message.parts:
        match part:
            case Thinking(opaque=dict(signed)) if "thought" in signed:
                yield {"text": part.text, **signed}
            case Thinking(opaque=dict(signed)):
                for_text = signed
            case Text():
                yield {"text": part.text, **for_text}
                for_text = {}
            case ToolCall():
                call = {"id": part.id, "name": part.name, "args": part.arguments}
                yield {"functionCall": call, **(part.opaque or for_call)}
                for_call = {}


def _user(message: Message, tools: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    results = [part for part in message.parts if isinstance(part, ToolResult)]
    for result in results:
        response = {"error" if result.is_error else "output": result.text}
        name = tools.get(result.call_id, "unnamed")
        yield {"functionResponse": {"id": result.call_id, "name": name, "response": response}}
    # Only the newer models take an image inside a response, and all take one beside it.
    for part in [*(image for result in results for image in result.images), *message.parts]:
        if isinstance(part, Text):
            yield {"text": part.text}
        elif isinstance(part, Image):
            yield {"inlineData": {"mimeType": part.media_type, "data": part.base64}}


def _tool(tool: ToolSpec) -> dict[str, Any]:
    # `parameters` would take only a subset of JSON Schema.
    return {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
