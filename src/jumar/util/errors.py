"""Errors that a user or a model can act on. Each message names the cause and the fix."""

from typing import Literal


class Flag(str):
    """A command-line flag in an error's message, such as `Flag("--check")` or `Flag("--resume ID")`.

    Library users see the option's keyword in its place: see `jumar.options.public.keyword_errors`.
    """


class JumarError(Exception):
    """An error that is shown as its message alone, never with a traceback.

    The message may come in parts, so that a flag stays recognisable:
    `UsageError("Name the command with ", Flag("--check"), ".")`.
    """

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class UsageError(JumarError):
    """A bad flag, argument or setting."""


class JournalError(JumarError):
    """The journal cannot be written or read."""


class ToolError(JumarError):
    """A tool call failed; the message goes back to the model as its result."""


class AccessDenied(ToolError):
    """The workspace's policy forbids reading or writing a path."""


ModelErrorKind = Literal[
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
        self,
        kind: ModelErrorKind,
        message: str,
        *,
        retry_after: float | None = None,
        window: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind: ModelErrorKind = kind
        self.retry_after = retry_after
        self.window = window
        """The context window, if an overflow error states it."""
