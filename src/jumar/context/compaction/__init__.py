"""Keeps a conversation inside the model's context window."""

from jumar.context.compaction.compactor import Compactor
from jumar.context.compaction.window import Section, WindowShare, breakdown, context_window, used_tokens

__all__ = ["Compactor", "Section", "WindowShare", "breakdown", "context_window", "used_tokens"]
