"""Keeps a conversation inside the model's window."""

from jumar.context.compaction.compactor import Compactor
from jumar.context.compaction.gauge import context_window, used_tokens
from jumar.context.compaction.shares import Section, WindowShare, breakdown

__all__ = ["Compactor", "Section", "WindowShare", "breakdown", "context_window", "used_tokens"]
