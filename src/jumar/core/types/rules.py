"""A permission rule as the user wrote it, before it is parsed."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

Behaviour = Literal["allow", "ask", "deny"]


class RuleEntry(Struct, frozen=True):
    """The text of one allow, ask or deny rule, and where it came from."""

    behaviour: Behaviour
    text: str
    source: str
    """The settings file or flag, for messages."""
    anchor: Path
    """The directory that a path with one leading slash is relative to."""
