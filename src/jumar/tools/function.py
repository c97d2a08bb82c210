"""`@tool`: a user's function as a tool. It runs in the host process, outside the sandbox."""

import contextvars
import functools
import inspect
import json
import re
import typing
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, overload

import msgspec

from jumar.core.protocols.model import ToolSpec
from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.tools.sandbox_handle import Ran, Sandbox
from jumar.tools.type_schemas import as_type, schema_of
from jumar.util.errors import JumarError, ToolError, UsageError
from jumar.util.text import replace_surrogates
from jumar.util.threads import in_thread

P = ParamSpec("P")
R = TypeVar("R")

_MOST_NAME = 64


class FunctionTool(Generic[P, R]):
    def __init__(self, function: Callable[P, R], name: str | None, *, read_only: bool) -> None:
        functools.update_wrapper(self, function)
        self._function, self.read_only = function, read_only
        self.traits = ToolTraits(read_only=read_only)
        given = getattr(function, "__name__", "") if name is None else name
        # CrewAI's names are often a few words. Providers take none with a space.
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", given.strip())
        if not 0 < len(name) <= _MOST_NAME or not name.strip("_") or name.startswith("mcp__"):
            raise UsageError(
                f"{given!r} cannot name a tool. Give up to {_MOST_NAME} ASCII letters, digits, _ and -, "
                'not beginning with mcp__, as in @tool("count_todos").'
            )
        if not (manual := inspect.getdoc(function)):
            raise UsageError(f"The tool {name} has no docstring. Write one: it is the model's only manual.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError(f"The tool {name} yields. Return its whole result.")
        self._kinds: dict[str, Any] = {}
        self._sandboxes: list[str] = []
        self.spec = ToolSpec(name, manual, self._read_signature(name))

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> R:
        return self._function(*arguments, **named)

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        required = self.spec.parameters["required"]
        faults = [f"Unknown argument `{name}`" for name in arguments if name not in self._kinds]
        faults += [f"`{name}` is missing" for name in required if name not in arguments]
        parsed = {}
        for name in [name for name in arguments if name in self._kinds]:
            try:
                parsed[name] = as_type(arguments[name], self._kinds[name])
            except ValueError as error:
                if arguments[name] is not None or name in required:  # models send null for "not given"
                    faults.append(f"`{name}`: {error}")
        if faults:
            takes = ", ".join(self._kinds) or "no arguments"
            raise ToolError(f"{'. '.join(faults)}. {self.spec.name} takes: {takes}.")
        return parsed

    async def run(self, arguments: dict[str, Any], context: ToolContext) -> ToolOutput:
        sandbox = Sandbox(context, read_only=self.read_only)
        function: Callable[..., Any] = self._function
        call = functools.partial(function, **arguments, **dict.fromkeys(self._sandboxes, sandbox))
        variables = contextvars.copy_context()

        def call_plainly() -> Any:
            try:
                return variables.run(call)
            except StopIteration as error:  # which no future can carry
                raise ToolError(f"{self.spec.name} raised StopIteration.") from error

        try:
            result = call() if inspect.iscoroutinefunction(function) else await in_thread(call_plainly)
            return ToolOutput(_as_text(await result if inspect.isawaitable(result) else result))
        except JumarError as error:
            return ToolOutput(replace_surrogates(str(error)), is_error=True)
        except (Exception, SystemExit) as error:
            return ToolOutput(replace_surrogates(f"{type(error).__name__}: {error}"), is_error=True)
        finally:
            await sandbox._close()

    def _read_signature(self, tool_name: str) -> dict[str, Any]:
        properties, required = {}, []
        defined: dict[str, Any] = {}
        scope = getattr(inspect.unwrap(self._function), "__globals__", {})
        for name, parameter in inspect.signature(self._function).parameters.items():
            where = f"The parameter `{name}` of the tool {tool_name}"
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise UsageError(f"{where} cannot be given by name. Write plain parameters, with no * or /.")
            if parameter.annotation is parameter.empty:
                fix = "Write tool(instance.method)." if name == "self" else f"Write `{name}: str`, say."
                raise UsageError(f"{where} has no type. {fix}")
            try:
                kind = _evaluated(parameter.annotation, scope)
                if kind in (Sandbox, Sandbox | None):
                    self._sandboxes.append(name)
                    continue
                schema = schema_of(kind)
            except (NameError, TypeError) as error:
                raise UsageError(
                    f"{where} has a type that no model can send ({error}). Use str, a number, bool, a list, "
                    "a dict, a Literal, or a dataclass or model that is defined at the top of its module."
                ) from None
            notes = [note for note in getattr(kind, "__metadata__", ()) if isinstance(note, str)]
            defined |= schema.pop("$defs", {})
            properties[name], self._kinds[name] = schema | ({"description": notes[0]} if notes else {}), kind
            if parameter.default is parameter.empty:
                required.append(name)
            elif isinstance(parameter.default, bool | int):  # a string may be a key
                properties[name]["default"] = parameter.default
        whole = {"type": "object", "properties": properties, "required": required}
        return whole | {"$defs": defined} if defined else whole


@overload
def tool(function: Callable[P, R], /, *, read_only: bool = False) -> FunctionTool[P, R]: ...


@overload
def tool(
    name: str | None = None, /, *, read_only: bool = False
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...


def tool(subject: Any = None, /, *, read_only: bool = False, **unsupported: Any) -> Any:
    """Make a function a tool: its docstring is the manual, and its annotations are the schema.

    `read_only` is your promise that it changes nothing, so it may run beside others and in plan mode.
    """
    if unsupported:
        raise UsageError(f"@tool takes a name and read_only. jumar has no {', '.join(unsupported)}.")
    if not isinstance(read_only, bool):
        raise UsageError(f"@tool's read_only takes True or False, not {read_only!r}.")
    if callable(subject):
        return FunctionTool(subject, None, read_only=read_only)
    if not isinstance(subject, str | None):
        raise UsageError(f"@tool takes a function or a name, not {type(subject).__name__}.")
    return lambda function: FunctionTool(function, subject, read_only=read_only)


def _evaluated(annotation: Any, scope: dict[str, Any]) -> Any:
    """One at a time, so that a return type that only a type checker imports does no harm."""

    def holder() -> None: ...

    holder.__annotations__ = {"value": annotation}
    return typing.get_type_hints(holder, scope, include_extras=True)["value"]


def _as_text(result: Any) -> str:
    def plain(value: Any) -> Any:
        return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)

    try:
        data = str(result) if isinstance(result, Ran) else msgspec.to_builtins(result, enc_hook=plain)
        text = data if isinstance(data, str) else "" if data is None else json.dumps(data, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        text = repr(result)
    return str(replace_surrogates(text))
