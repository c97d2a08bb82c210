"""What the user says of models: where they are served, what they cost, and how hard they think."""

import re
from collections.abc import Mapping

from msgspec import Struct

from jumar.core.protocols.model import Price
from jumar.util.errors import UsageError

EFFORTS = ("low", "medium", "high", "xhigh", "max")
APIS = ("chat", "responses", "messages", "gemini", "ollama")
ALIASES = ("sonnet", "opus", "haiku", "fable")
VARIABLE_IN_HEADER = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


class EndpointSettings(Struct, frozen=True, kw_only=True, rename="camel"):
    """A provider of the user's own, or changes to one of ours."""

    base_url: str | None = None
    api: str | None = None
    """One of `APIS`."""
    like: str | None = None
    """The provider whose kind of server this is."""
    api_key_env: str | None = None
    headers: Mapping[str, str] = {}
    """`${NAME}` in a value stands for that variable."""
    aliases: Mapping[str, str] = {}


class ModelOverride(Struct, frozen=True, kw_only=True, rename="camel"):
    context_window: int | None = None
    max_output_tokens: int | None = None
    price: Price | None = None
    vision: bool | None = None
    native_tools: bool | None = None
    small: bool | None = None


class ModelSettings(Struct, frozen=True, kw_only=True):
    effort: str | None = None
    thinking: bool | None = None
    """None leaves it to the model."""
    thinking_tokens: int | None = None
    """For the models that think within a budget."""
    endpoints: Mapping[str, EndpointSettings] = {}
    overrides: Mapping[str, ModelOverride] = {}
    """By `provider/name`, in which `*` stands for any text."""
    fallback: tuple[str, ...] = ()
    """The models that take over, in order."""
    budgeted: bool = False
    """The run has a limit in dollars, so a model of unknown price cannot take over."""

    def __post_init__(self) -> None:
        if self.effort not in (None, *EFFORTS):
            raise UsageError(f"--effort is {self.effort!r}. Use one of {', '.join(EFFORTS)}.")
        if self.thinking_tokens is not None and self.thinking_tokens < 0:
            raise UsageError(f"--max-thinking-tokens must be 0 or more, not {self.thinking_tokens}.")
        if not isinstance(self.fallback, tuple | list):
            raise UsageError(f"fallback takes a list: [{self.fallback!r}].")

    @property
    def secret_variables(self) -> frozenset[str]:
        """The variables that these endpoints take their keys and headers from. No command may see them."""
        names = {endpoint.api_key_env for endpoint in self.endpoints.values() if endpoint.api_key_env}
        values = (value for endpoint in self.endpoints.values() for value in endpoint.headers.values())
        return frozenset(names.union(*map(VARIABLE_IN_HEADER.findall, values)))
