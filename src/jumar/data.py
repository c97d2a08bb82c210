"""The read-only data that events, reports and requests hold. Later releases add fields."""

from jumar.core.checks import CheckRun, Judgement, TestReport, TestResult
from jumar.core.memory import Fact
from jumar.core.messages import Image, Message, Text, Thinking, ToolCall, ToolResult, Usage
from jumar.core.model import ToolSpec
from jumar.core.snapshots import Delta, FileChange
from jumar.core.spending import Spent
from jumar.core.todos import Todo
from jumar.tools.sandbox_handle import Ran

__all__ = [
    "CheckRun",
    "Delta",
    "Fact",
    "FileChange",
    "Image",
    "Judgement",
    "Message",
    "Ran",
    "Spent",
    "TestReport",
    "TestResult",
    "Text",
    "Thinking",
    "Todo",
    "ToolCall",
    "ToolResult",
    "ToolSpec",
    "Usage",
]
