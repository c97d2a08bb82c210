"""Keeps a conversation inside the model's context window."""

from jumar.context.compaction.compactor import CompactingModel
from jumar.context.compaction.window import (
    PromptSection,
    WindowShare,
    context_window,
    used_tokens,
    window_breakdown,
)

__all__ = [
    "CompactingModel",
    "PromptSection",
    "WindowShare",
    "context_window",
    "used_tokens",
    "window_breakdown",
]
