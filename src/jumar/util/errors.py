"""Faults that a user or a model can act on. Each message names the cause and the fix."""

from typing import Literal


class JumarError(Exception):
    """Shown as its message alone, never with a traceback."""


class UsageError(JumarError):
    """A bad flag, argument or setting."""


class JournalError(JumarError):
    """The journal cannot be written or read."""


class ToolError(JumarError):
    """A tool call failed; the message goes back to the model as its result."""


class AccessDenied(ToolError):
    """The workspace's policy forbids reading or writing a path."""


ModelFault = Literal[
    "auth",  # bad or missing key
    "billing",
    "unknown_model",
    "bad_request",
    "overflow",  # the request does not fit the context window
    "rate_limit",
    "overloaded",
    "server",
    "network",
    "stalled",
    "protocol",  # the reply is not in the provider's format, or ended early
]


class ModelError(JumarError):
    """A model call failed."""

    def __init__(
        self, kind: ModelFault, message: str, *, retry_after: float | None = None, window: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind: ModelFault = kind
        self.retry_after = retry_after
        self.window = window
        """The context window that an overflow error states."""
