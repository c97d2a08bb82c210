"""What a program gets wrong in calling a session is named."""

import pytest

import jumar
from jumar import Answer, JumarError, Options
from jumar.testing import ScriptedModel


async def says_true(_):
    return True


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Options(max_turns="3"), "`max_turns` must be a number above 0, not '3'"),
        (lambda: Options(model=jumar.LLM("openai/x")), "An LLM is for a Crew"),
        (lambda: Options(check=["pytest", "-q"]), "check takes a string, not list"),
        (lambda: Options(allow_ports=["80"]), "allow_ports takes a list of numbers"),
        (lambda: Options(protect=None), "protect takes a list"),
        (lambda: Options(trust="no"), "trust takes True or False"),
        (lambda: Options(environ={"A": 1}), "values that are strings"),
        (lambda: Options(resume="a", continue_latest=True), "Give `resume` or `continue_latest=True`, not"),
        (lambda: Options(custom_tools=[len]), "@tool"),
        (lambda: Options(add_dirs="a"), r"add_dirs takes a list: \['a'\]"),
        (lambda: Options(publish_ports=[0]), "`publish_ports` 0 is not a port"),
        (lambda: Options(store="csv"), "no store named 'csv'. Choose json or sqlite"),
        (lambda: Options(resume="a", persist=False), "`persist=False` needs `fork=True`"),
        (lambda: jumar.Session({"model": "x"}), "takes jumar.Options"),
    ],
)
def test_a_bad_option_is_named(attempt, message):
    with pytest.raises(JumarError, match=message):
        attempt()


@pytest.mark.parametrize(
    ("arguments", "message"), [([None], "a string"), (["Go.", says_true], "plain function")]
)
async def test_a_bad_prompt_or_listener_is_named(harness, arguments, message):
    async with jumar.Session(harness.options(None)) as session:
        with pytest.raises(JumarError, match=message):
            await session.run(*arguments)


@pytest.mark.parametrize("approver", [says_true, lambda _: Answer(True)])
async def test_an_approver_of_the_wrong_shape_approves_nothing(harness, approver):
    run = await harness.run(["Done."], review=True, approver=approver)
    assert not run.report.done and "async function that returns" in run.report.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fork": True}, "start from, with `resume` or `continue_latest=True`."),
        ({"json_schema": {"$ref": "#"}}, "`json_schema` .* refers to itself"),
        ({"json_schema": {"type": str}}, "`json_schema` is not plain JSON"),
        ({"fix": True}, "Name the command with `check`."),
        ({"model": "openai/x"}, "OPENAI_API_KEY is not set.* `model` local/default"),
        ({"protect": ["../a --check b"]}, "^`protect` takes a glob .* not '../a --check b'"),
    ],
)
def test_errors_name_options_and_leave_the_users_own_flags(project, environ, options, message):
    defaults = {"workspace": project, "environ": environ, "sandbox": "none", "model": ScriptedModel([])}
    with pytest.raises(JumarError, match=message):
        jumar.run("Go.", Options(**defaults | options))


def test_a_crews_errors_name_its_own_arguments(project, environ):
    agent, options = jumar.Agent("A", "B", llm="openai/x"), Options(environ=environ)
    with pytest.raises(JumarError, match="use `llm` local/default"):
        jumar.Crew([agent], [jumar.Task("Go.")], workspace=project, sandbox="none", options=options).kickoff()
