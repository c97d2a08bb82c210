import asyncio
import threading
from dataclasses import dataclass
from typing import Annotated, Literal

import pydantic
import pytest

from jumar import JumarError, Sandbox, tool
from jumar.testing import call
from jumar.util.errors import ToolError
from support.runs import eventually, marked_sleep, running, write


@dataclass
class Point:
    x: int


class Box(pydantic.BaseModel):
    corner: Point


@tool("Place a box")
def place(box: Box, side: Literal["left", "right"], times: "Annotated[int, 'How often.']" = 1) -> dict:
    """Place it."""
    return {"box": box, "times": times, "apart": threading.current_thread() is not threading.main_thread()}


def test_the_function_is_its_own_manual_and_stays_callable():
    assert (place.spec.name, place.spec.description, place.__name__) == ("Place_a_box", "Place it.", "place")
    schema = place.spec.parameters
    assert schema["required"] == ["box", "side"] and "$ref" not in str(schema)
    assert schema["properties"]["times"] == {"type": "integer", "description": "How often.", "default": 1}
    assert place(None, "left", times=2) == {"box": None, "times": 2, "apart": False}


async def test_arguments_are_converted_and_a_plain_function_runs_in_a_thread(context):
    arguments = place.parse({"box": {"corner": {"x": 1}}, "side": "left", "times": "2"})
    assert arguments["box"] == Box(corner=Point(1))
    output = await place.run(arguments, context)
    assert output.text == '{"box": {"corner": {"x": 1}}, "times": 2, "apart": true}'
    assert "times" not in place.parse({"box": {"corner": {"x": 1}}, "side": "left", "times": None})
    with pytest.raises(ToolError, match=r"(?s)`size`.*`side` is missing.*`box`: .*takes: box, side, times"):
        place.parse({"box": {}, "size": 1})


@pytest.mark.parametrize("error", [ValueError("bad"), SystemExit(2), StopIteration()])
async def test_an_exception_goes_back_to_the_model(context, error):
    @tool
    def fail() -> None:
        """Fail."""
        raise error

    output = await fail.run({}, context)
    assert output.is_error and type(error).__name__ in output.text


@tool
def shell(command: str, sandbox: Sandbox):
    """Run it."""
    return sandbox.run(command)


@tool
async def briefly(command: str, sandbox: Sandbox):
    """Run it briefly."""
    return await sandbox.arun(command, timeout=0.05)


@tool(read_only=True)
def look(path: str, sandbox: Sandbox, then: str = "") -> str:
    """Read it."""
    return sandbox.run(then) if then else sandbox.read(path)


async def test_the_sandbox_parameter_is_held_to_the_sessions_limits(harness, project, tmp_path):
    write(project, {"a.txt": b"\xef\xbb\xbfone\r\n", "tests/t.txt": "kept"})
    write(tmp_path, {"state/hidden": "private"})
    steps = [
        call("shell", command=f"pwd; cat {tmp_path}/state/hidden; echo x > tests/t.txt"),
        call("briefly", command="sleep 60"),
        call("look", path="a.txt"),
        call("look", path=f"{tmp_path}/state/hidden"),
        call("look", path="", then="touch made"),
        "Done.",
    ]
    run = await harness.run(steps, custom_tools=[shell, briefly, look], protect=["tests/**"])
    assert "sandbox" not in shell.spec.parameters["properties"]
    assert run.results[0].startswith(str(project)) and "Timed out" in run.results[1]
    assert run.results[2] == "one\n" and "read_only=True" in run.results[4]
    assert "private" not in run.results[0] and run.results[3] != "private"
    assert (project / "tests/t.txt").read_text() == "kept" and not (project / "made").exists()


async def test_cancelling_a_call_ends_the_command_that_its_thread_waits_for(context):
    calling = asyncio.create_task(shell.run({"command": (sleep := marked_sleep())}, context))
    await asyncio.to_thread(eventually, lambda: running(sleep))
    calling.cancel()
    await asyncio.wait([calling])
    assert not running(sleep)


def undocumented(x: int): ...


def untyped(x):
    """Doc."""


def starred(*x: int):
    """Doc."""


def opaque(x: threading.Thread):
    """Doc."""


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: tool(undocumented), "no docstring"),
        (lambda: tool(untyped), "`x` of the tool untyped has no type"),
        (lambda: tool(starred), "cannot be given by name"),
        (lambda: tool(opaque), "no model can send"),
        (lambda: tool("搜索")(opaque), "cannot name a tool"),
        (lambda: tool("x", result_as_answer=True), "no result_as_answer"),
    ],
)
def test_a_function_that_cannot_be_a_tool_is_refused_where_it_is_defined(attempt, message):
    with pytest.raises(JumarError, match=message):
        attempt()
