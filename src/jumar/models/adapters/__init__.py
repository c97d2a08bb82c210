"""The adapter for each wire format. Only the one in use is imported."""

from jumar.models.adapters.base import Adapter
from jumar.models.adapters.quirks import Quirks
from jumar.models.endpoint import Endpoint


def open_wire(endpoint: Endpoint, model: str, dialect: Quirks) -> Adapter:
    wire = _native(endpoint, model, dialect)
    if dialect.native_tools:
        return wire
    from jumar.models.adapters.prompted_tools import PromptedTools

    return PromptedTools(wire)


def _native(endpoint: Endpoint, model: str, dialect: Quirks) -> Adapter:
    match endpoint.wire:
        case "messages":
            from jumar.models.adapters.anthropic import AnthropicWire

            return AnthropicWire(endpoint, model, dialect)
        case "responses":
            from jumar.models.adapters.responses import ResponsesWire

            return ResponsesWire(endpoint, model, dialect)
        case "gemini":
            from jumar.models.adapters.gemini import GeminiWire

            return GeminiWire(endpoint, model, dialect)
        case "ollama":
            from jumar.models.adapters.ollama import OllamaWire

            return OllamaWire(endpoint, model, dialect)
    from jumar.models.adapters.chat import ChatWire

    return ChatWire(endpoint, model, dialect)
