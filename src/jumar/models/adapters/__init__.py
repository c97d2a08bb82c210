"""For each wire format, an adapter that builds the requests and a reader for the streamed replies."""

from jumar.models.adapters.anthropic import AnthropicAdapter, AnthropicReader
from jumar.models.adapters.base import Adapter, ReplyReader
from jumar.models.adapters.chat import ChatAdapter, ChatReader
from jumar.models.adapters.gemini import GeminiAdapter, GeminiReader
from jumar.models.adapters.ollama import OllamaAdapter, OllamaReader
from jumar.models.adapters.responses import ResponsesAdapter, ResponsesReader
from jumar.models.adapters.text_calls import PromptedToolsAdapter
from jumar.models.endpoint import Endpoint
from jumar.models.providers import ProviderQuirks

_FORMATS: dict[str, tuple[type[Adapter], type[ReplyReader]]] = {
    "messages": (AnthropicAdapter, AnthropicReader),
    "chat": (ChatAdapter, ChatReader),
    "responses": (ResponsesAdapter, ResponsesReader),
    "gemini": (GeminiAdapter, GeminiReader),
    "ollama": (OllamaAdapter, OllamaReader),
}


def make_adapter(endpoint: Endpoint, model: str, quirks: ProviderQuirks) -> Adapter:
    adapter_class, _ = _FORMATS[endpoint.api]
    adapter = adapter_class(endpoint, model, quirks)
    return adapter if quirks.native_tools else PromptedToolsAdapter(adapter)


def make_reader(endpoint: Endpoint) -> ReplyReader:
    _, reader_class = _FORMATS[endpoint.api]
    return reader_class()
