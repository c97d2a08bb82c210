"""`@tool`, which makes a tool of a user's function, and `Sandbox`, through which it reaches the sandbox."""

import asyncio
import contextvars
import functools
import inspect
import json
import os
import re
import threading
import typing
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, overload

import msgspec
from msgspec import Struct

from jumar.core.protocols.model import ToolSpec
from jumar.core.protocols.tool import ToolContext, ToolOutput, ToolTraits
from jumar.core.protocols.workspace import wait_and_stop
from jumar.tools.type_schemas import as_type, schema_of
from jumar.util.encoding import decode
from jumar.util.errors import JumarError, ToolError, UsageError
from jumar.util.text import replace_surrogates
from jumar.util.threads import in_thread

P = ParamSpec("P")
R = TypeVar("R")

_MAX_NAME_CHARS = 64
_TIMED_OUT = 124
_MAX_READ_BYTES = 32 << 20


class FunctionTool(Generic[P, R]):
    """A user's function as a tool. It runs in the host process, and can still be called as a function."""

    def __init__(self, function: Callable[P, R], name: str | None, *, read_only: bool) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self.traits = ToolTraits(read_only=read_only)
        given = getattr(function, "__name__", "") if name is None else name
        # CrewAI's names are often a few words. Providers accept no spaces in one.
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", given.strip())
        if not 0 < len(name) <= _MAX_NAME_CHARS or not name.strip("_") or name.startswith("mcp__"):
            raise UsageError(
                f"{given!r} cannot name a tool. Give up to {_MAX_NAME_CHARS} ASCII letters, digits, _ and -, "
                'not beginning with mcp__, as in @tool("count_todos").'
            )
        description = inspect.getdoc(function)
        if not description:
            raise UsageError(f"The tool {name} has no docstring. Add one: it is all that the model is told.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError(f"The tool {name} yields. Return its whole result.")
        self._types: dict[str, Any] = {}
        self._sandbox_parameters: list[str] = []
        self.spec = ToolSpec(name, description, self._read_signature(name))

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> R:
        return self._function(*arguments, **named)

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        required = self.spec.parameters["required"]
        errors = [f"Unknown argument `{name}`" for name in arguments if name not in self._types]
        errors += [f"`{name}` is missing" for name in required if name not in arguments]
        parsed = {}
        for name in [name for name in arguments if name in self._types]:
            try:
                parsed[name] = as_type(arguments[name], self._types[name])
            except ValueError as error:
                if arguments[name] is not None or name in required:  # models send null for "not given"
                    errors.append(f"`{name}`: {error}")
        if errors:
            accepted = ", ".join(self._types) or "no arguments"
            raise ToolError(f"{'. '.join(errors)}. {self.spec.name} takes: {accepted}.")
        return parsed

    async def run(self, arguments: dict[str, Any], context: ToolContext) -> ToolOutput:
        sandbox = Sandbox(context, read_only=self.traits.read_only)
        function: Callable[..., Any] = self._function
        call = functools.partial(function, **arguments, **dict.fromkeys(self._sandbox_parameters, sandbox))
        variables = contextvars.copy_context()

        def call_in_context() -> Any:
            try:
                return variables.run(call)
            except StopIteration as error:  # a future cannot carry this exception
                raise ToolError(f"{self.spec.name} raised StopIteration.") from error

        try:
            result = call() if inspect.iscoroutinefunction(function) else await in_thread(call_in_context)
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
                kind = _resolve_annotation(parameter.annotation, scope)
                if kind in (Sandbox, Sandbox | None):
                    self._sandbox_parameters.append(name)
                    continue
                schema = schema_of(kind)
            except (NameError, TypeError) as error:
                raise UsageError(
                    f"{where} has a type that no model can send ({error}). Use str, a number, bool, a list, "
                    "a dict, a Literal, or a dataclass or model that is defined at the top of its module."
                ) from None
            notes = [note for note in getattr(kind, "__metadata__", ()) if isinstance(note, str)]
            defined |= schema.pop("$defs", {})
            properties[name] = schema | ({"description": notes[0]} if notes else {})
            self._types[name] = kind
            if parameter.default is parameter.empty:
                required.append(name)
            elif isinstance(parameter.default, bool | int):  # a string default may be a secret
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
    """Make a function a tool: its docstring is the description, and its annotations are the schema.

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


def _resolve_annotation(annotation: Any, scope: dict[str, Any]) -> Any:
    """Resolve one annotation by itself, so that a return type under TYPE_CHECKING does no harm."""

    def holder() -> None: ...

    holder.__annotations__ = {"value": annotation}
    return typing.get_type_hints(holder, scope, include_extras=True)["value"]


def _as_text(result: Any) -> str:
    def plain(value: Any) -> Any:
        return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)

    try:
        data = str(result) if isinstance(result, Ran) else msgspec.to_builtins(result, enc_hook=plain)
        if data is None:
            return ""
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        text = repr(result)
    return str(replace_surrogates(text))


class Ran(Struct, frozen=True):
    """The result of a command that a `Sandbox` ran."""

    exit_code: int
    """124 when it ran out of time."""
    output: str
    """Standard output and errors together. The middle of a long one is left out, with a note."""

    def __str__(self) -> str:
        return f"{self.output.rstrip()}\n[Exit code {self.exit_code}]".lstrip()


class Sandbox:
    """Reads, writes and runs commands in the sandbox for the length of one call.

    A `@tool` function gets one by declaring a parameter of this type.
    """

    def __init__(self, context: ToolContext, *, read_only: bool) -> None:
        self._outputs, self._workspace, self._read_only = context.outputs, context.workspace, read_only
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.current_thread()
        self._commands: set[asyncio.Task[Ran]] = set()
        self._closed = False

    @property
    def root(self) -> Path:
        """The workspace's directory, where relative paths start and commands run."""
        return self._workspace.root

    def read(self, path: str | os.PathLike[str]) -> str:
        self._require(changes=False)
        with self._workspace.open(self._workspace.resolve(os.fspath(path))) as file:
            data = file.read(_MAX_READ_BYTES + 1)
        if len(data) > _MAX_READ_BYTES:
            raise ToolError(f"{path} is over {_MAX_READ_BYTES >> 20} MiB. Use a command to read part of it.")
        return decode(data)

    def write(self, path: str | os.PathLike[str], text: str) -> None:
        self._require(changes=True)
        self._workspace.write(self._workspace.resolve(os.fspath(path)), text.encode())

    def run(self, command: str, timeout: float = 120) -> Ran:
        """Run a bash command, and end whatever it leaves running. `timeout` is in seconds."""
        if threading.current_thread() is self._loop_thread:
            raise ToolError("In an async tool, write `await sandbox.arun(...)` in place of sandbox.run.")
        self._require(changes=True)
        return asyncio.run_coroutine_threadsafe(self.arun(command, timeout), self._loop).result()

    async def arun(self, command: str, timeout: float = 120) -> Ran:
        self._require(changes=True)
        running = asyncio.create_task(self._run(command, timeout))
        self._commands.add(running)
        running.add_done_callback(self._commands.discard)
        return await running

    async def _close(self) -> None:
        """A thread cannot be stopped, but its commands can, and it can be kept from starting more."""
        self._closed = True
        if commands := set(self._commands):
            for command in commands:
                command.cancel()
            await asyncio.wait(commands)

    async def _run(self, command: str, seconds: float) -> Ran:
        with closing(self._outputs.capture()) as capture:
            ended = await wait_and_stop(await self._workspace.shell(command, capture.write), seconds)
        output = capture.take()
        notes = self._workspace.take_notices(output, failed=bool(ended and ended.code))
        notes += [] if ended else [f"Timed out after {seconds:g} s and was ended."]
        return Ran(ended.code if ended else _TIMED_OUT, output + "".join(f"\n[{note}]" for note in notes))

    def _require(self, *, changes: bool) -> None:
        if self._closed:
            raise ToolError("The call that this sandbox was given to has ended.")
        if changes and self._read_only:
            raise ToolError("A tool with read_only=True can neither write nor run commands. Remove it.")
