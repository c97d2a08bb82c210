"""What is shown while it happens and never stored: the journal gets the finished whole."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct


class TextDelta(Struct, frozen=True):
    text: str


class ThinkingDelta(Struct, frozen=True):
    text: str


class Retrying(Struct, frozen=True):
    """A model call failed and will be made again. The deltas shown so far are void."""

    reason: str
    attempt: int
    delay: float


class Working(Struct, frozen=True):
    """A slow step, such as a download or the check. `total` is 0 when it is not known."""

    label: str
    done: int = 0
    total: int = 0
    unit: Literal["bytes", "steps"] = "steps"


class CommandOutput(Struct, frozen=True):
    """The end of what a running command has written. Each replaces the one before."""

    call_id: str
    tail: str


class WarningMessage(Struct, frozen=True):
    """Something was cut, skipped or replaced by a fallback. The log stores it as a `Notice`."""

    text: str


Progress = TextDelta | ThinkingDelta | Retrying | Working | CommandOutput | WarningMessage
Emit = Callable[[Progress], None]
