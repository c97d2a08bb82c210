"""The interface between the loop and a model."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, runtime_checkable

from msgspec import Struct

from jumar.core.types.messages import Message, Usage
from jumar.core.types.progress import Emit
from jumar.core.types.web_search import WebQuery

StopReason = Literal["end", "tool_calls", "length", "refusal"]


class Price(Struct, frozen=True):
    """A model's prices, in US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    def cost(self, usage: Usage, cache: "CacheTerms | None" = None) -> float:
        fresh = usage.input * self.input + usage.output * self.output
        cached = usage.cache_read * self.cache_read + usage.cache_write * self.cache_write
        if cache:
            cached += usage.cache_write_long * (self.input * cache.long_write - self.cache_write)
        return (fresh + cached) / 1e6


class CacheTerms(Struct, frozen=True):
    """The two lifetimes of a provider's prompt cache. Each use of an entry renews it."""

    seconds: int
    long_seconds: int
    long_write: float
    """The price of a write with the long lifetime, as a multiple of the input price."""
    has_markers: bool
    """A request says where its entries end, and can give each its own lifetime."""


class CachePlan(Struct, frozen=True):
    """How a request asks to be cached."""

    settled: tuple[int, ...] = ()
    """Up to two numbers of messages, ascending, after which an entry should end, as they will not change."""
    long_settled: bool = False
    """The system prompt and those messages get the long lifetime."""
    long: bool = False
    """So does the rest."""


class ModelInfo(Struct, frozen=True):
    """A model's name, limits, abilities and price."""

    name: str
    """`provider/name`."""
    context_window: int
    max_output_tokens: int
    vision: bool = False
    small: bool = False
    """Too weak for an open-ended tool loop, so `fix` tries guided repair first."""
    price: Price | None = None
    web_search: bool = False
    """Its provider can search the web for it."""
    price_tiers: tuple[tuple[int, Price], ...] = ()
    """Ascending input sizes in tokens, each with the price of a whole request that exceeds it."""
    cache: CacheTerms | None = None
    """None if the lifetime of its prompt cache is not known, or cannot be chosen."""
    apply_patch: bool = False
    """It was trained to edit with `apply_patch`, and gets that in place of Edit and Write."""
    refuses_stale_reasoning: bool = False
    """Its server refuses a request with reasoning that follows a changed message."""


class ToolSpec(Struct, frozen=True):
    """A tool's definition, as it is sent to the model."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema object with `properties`. Providers reject a union at the top level."""


class Request(Struct, frozen=True):
    """The input of one model call."""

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
    """The start of the reply. Only `small` models are given one; the reply's text includes it."""
    schema: dict[str, Any] | None = None
    """A JSON Schema for the reply's text, in a request without tools."""
    search: WebQuery | None = None
    """Has the provider search the web, in a request without tools. The reply's text lists the sources."""
    cache: CachePlan = CachePlan()


class ModelReply(Struct, frozen=True):
    """The output of one model call."""

    message: Message
    stop: StopReason
    usage: Usage = Usage()
    cost: float | None = None
    """The cost in US dollars, if it is known more exactly than from the model's `price`."""
    replied_by: ModelInfo | None = None
    """The model that replied, if a fallback may have changed `Model.info` since."""


class Model(Protocol):
    """A language model. The `models` package implements it."""

    @property
    def info(self) -> ModelInfo: ...

    async def reply(self, request: Request, emit: Emit) -> ModelReply:
        """Stream one reply to `emit`. Retries transient errors, then raises `ModelError`. Cancellable."""

    async def aclose(self) -> None: ...


class Sample(Struct, frozen=True):
    """One of several replies to the same request."""

    text: str
    """It includes the request's prefill."""
    stop: StopReason


@runtime_checkable
class BatchModel(Protocol):
    """What a `Model` may also offer: several results for one reading of a request without tools."""

    async def samples(self, request: Request, count: int, emit: Emit) -> tuple[list[Sample], Usage]:
        """Write `count` replies, which may be equal. Their text is not streamed."""

    async def likelihoods(
        self, request: Request, continuations: Sequence[str], emit: Emit
    ) -> tuple[list[float], Usage]:
        """The log-probability of each text after the prefill, leaving out the start that they all share."""


@runtime_checkable
class ModelWrapper(Protocol):
    """A `Model` that passes its requests on to another."""

    @property
    def model(self) -> Model: ...


def batch_model(model: Model) -> BatchModel | None:
    """The model inside any wrappers, if it is a `BatchModel`."""
    while isinstance(model, ModelWrapper):
        model = model.model
    return model if isinstance(model, BatchModel) else None
