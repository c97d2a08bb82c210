"""What the loop needs of a model."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from jumar.core.types.messages import Message, Usage
from jumar.core.types.progress import Emit

StopReason = Literal["end", "tool_calls", "length", "refusal"]


class Price(Struct, frozen=True):
    """US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    def of(self, usage: Usage) -> float:
        fresh = usage.input * self.input + usage.output * self.output
        return (fresh + usage.cache_read * self.cache_read + usage.cache_write * self.cache_write) / 1e6


class ModelInfo(Struct, frozen=True):
    name: str
    """`provider/name`."""
    context_window: int
    max_output_tokens: int
    vision: bool = False
    small: bool = False
    """Too weak to work in a free tool loop, so `fix` leads it through guided repair first."""
    price: Price | None = None


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema object with `properties`, and no union at its top, which providers would refuse."""


class Request(Struct, frozen=True):
    system: str
    messages: Sequence[Message]
    """Roles alternate, starting and ending with the user's. Every call has its result."""
    tools: Sequence[ToolSpec] = ()
    purpose: str = "work"
    """Sent as `x-jumar-purpose`, for gateways that account for cost."""
    max_output_tokens: int | None = None
    temperature: float | None = None
    stop: tuple[str, ...] = ()
    prefill: str = ""
    """How the reply begins. Only `small` models are given one; the reply's text includes it."""
    schema: dict[str, Any] | None = None
    """A JSON Schema that the reply's text is to follow, in a request without tools."""


class Reply(Struct, frozen=True):
    message: Message
    stop: StopReason
    usage: Usage = Usage()
    cost: float | None = None
    """Where it is known better than the model's `price` tells."""
    by: ModelInfo | None = None
    """The model that wrote it, where that may no longer be the one in `info`."""


class Model(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    async def reply(self, request: Request, show: Emit) -> Reply:
        """Stream one reply. Retries what is worth retrying, then raises `ModelError`. Cancellable."""
        ...

    async def aclose(self) -> None: ...
