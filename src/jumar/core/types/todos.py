"""The agent's to-do list."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

MAX_TODOS = 50
_MARKS = {"pending": " ", "in_progress": ">", "completed": "x"}


class Todo(Struct, frozen=True, omit_defaults=True):
    """One item on the agent's to-do list."""

    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


def format_checklist(todos: Sequence[Todo]) -> str:
    return "\n".join(f"[{_MARKS[todo.status]}] {todo.content}" for todo in todos)
