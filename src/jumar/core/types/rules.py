"""A permission rule as the user wrote it, and where."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

Behaviour = Literal["allow", "ask", "deny"]


class RuleEntry(Struct, frozen=True):
    behaviour: Behaviour
    text: str
    source: str
    """The settings file or flag, for messages."""
    anchor: Path
    """What a path that starts with one slash is relative to."""
