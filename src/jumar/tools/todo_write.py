"""TodoWrite: replaces the agent's to-do list."""

import json
from collections.abc import Callable
from functools import cached_property
from typing import Any

import msgspec

from jumar.core.protocols.model import ToolSpec
from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.core.types.todos import MAX_TODOS, Todo
from jumar.util.errors import ToolError
from jumar.util.text import shorten

_DESCRIPTION = (
    "Replace your list of steps, which the user sees. Use it for work of three or more steps. Keep one "
    "in_progress, and mark each completed once it is. Send it along with other calls."
)


class TodoWrite:
    """The tool that saves the to-do list. It also accepts the list as a JSON string."""

    name = "TodoWrite"
    traits = ToolTraits(kind="todo", read_only=True, never_asks=True, for_small_models=False)

    def __init__(self, save: Callable[[tuple[Todo, ...]], object]) -> None:
        self._save = save

    @cached_property
    def spec(self) -> ToolSpec:
        status = {"type": "string", "enum": ["pending", "in_progress", "completed"]}
        fields = {"content": {"type": "string"}, "status": status}
        item = {"type": "object", "properties": fields, "required": list(fields)}
        todos = {"todos": {"type": "array", "items": item}}
        schema = {"type": "object", "properties": todos, "required": ["todos"]}
        return ToolSpec(self.name, _DESCRIPTION, schema)

    def parse(self, arguments: dict[str, Any]) -> tuple[Todo, ...]:
        given = arguments.get("todos")
        try:
            todos = msgspec.convert(json.loads(given) if isinstance(given, str) else given, tuple[Todo, ...])
        except (ValueError, RecursionError) as error:
            raise ToolError(f"{error}. `todos` is a list of objects with content and status.") from None
        if len(todos) > MAX_TODOS:
            raise ToolError(f"The list holds at most {MAX_TODOS} steps. Merge some.")
        return tuple(Todo(shorten(" ".join(todo.content.split()), 300), todo.status) for todo in todos)

    async def run(self, arguments: tuple[Todo, ...], context: ToolContext) -> ToolOutput:
        self._save(arguments)
        done = sum(todo.status == "completed" for todo in arguments)
        return ToolOutput(f"Saved: {done} of {len(arguments)} completed.")
