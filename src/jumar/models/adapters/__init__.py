"""One adapter for each wire format: it builds the requests and reads the streamed replies."""

from collections.abc import Callable

from jumar.models.adapters.anthropic import AnthropicAdapter
from jumar.models.adapters.base import Adapter
from jumar.models.adapters.chat import ChatAdapter
from jumar.models.adapters.gemini import GeminiAdapter
from jumar.models.adapters.ollama import OllamaAdapter
from jumar.models.adapters.prompted_tools import PromptedToolsAdapter
from jumar.models.adapters.responses import ResponsesAdapter
from jumar.models.endpoint import Endpoint
from jumar.models.providers import ProviderQuirks

_ADAPTERS: dict[str, Callable[[Endpoint, str, ProviderQuirks], Adapter]] = {
    "messages": AnthropicAdapter,
    "chat": ChatAdapter,
    "responses": ResponsesAdapter,
    "gemini": GeminiAdapter,
    "ollama": OllamaAdapter,
}


def make_adapter(endpoint: Endpoint, model: str, quirks: ProviderQuirks) -> Adapter:
    adapter = _ADAPTERS[endpoint.api](endpoint, model, quirks)
    return adapter if quirks.native_tools else PromptedToolsAdapter(adapter)
