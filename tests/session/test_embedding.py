"""A session inside a program that has a loop, signals and faults of its own."""

import asyncio
import signal
import threading

import pytest

import jumar
from jumar import events
from jumar.testing import ScriptedModel, call
from support.runs import marked_sleep, read_journal, running


@pytest.fixture
def options(project, environ):
    usual = {"workspace": project, "environ": environ, "permission_mode": "bypassPermissions"}
    return lambda *steps: jumar.Options(model=ScriptedModel(steps), **usual)


def failing_at(kind):
    def listener(news):
        if isinstance(news, kind):
            raise KeyError("the program's own")

    return listener


@pytest.mark.parametrize("kind", [events.TextDelta, events.ToolStarted])
async def test_a_listeners_fault_interrupts_the_turn_and_is_raised(options, kind):
    async with jumar.Session(options(["Hm.", call("Bash", command=marked_sleep())], "Done.")) as session:
        with pytest.raises(KeyError, match="the program's own"):
            await session.run("Go.", failing_at(kind))
        assert session.report.reason == "interrupted"
        assert (await session.run()).done
    assert "the program's own" not in str(read_journal(session.journal))


def test_a_crews_listener_too(project, environ):
    agent = jumar.Agent("A", "B", tools=["Glob"], llm=ScriptedModel([call("Glob", pattern="*"), "Done."]))
    crew = jumar.Crew([agent], [jumar.Task("Go.")], workspace=project, options=jumar.Options(environ=environ))
    with pytest.raises(KeyError, match="the program's own"):
        crew.kickoff(listener=failing_at(events.ToolStarted))


async def test_a_listener_hears_only_the_turn_that_it_was_given_to(options):
    async with jumar.Session(options("One.", "Two.")) as session:
        await session.run("Go.", (heard := []).append)
        await session.run("More.")
    assert [news.text for news in heard if isinstance(news, events.TurnEnded)] == ["One."]


def test_ctrl_c_ends_a_run_that_holds_up_a_loop(options):
    sleep, heard = marked_sleep(), []

    def listener(news):
        heard.append(news)
        if isinstance(news, events.ToolStarted):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    async def cell():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # as a notebook has it
        with pytest.raises(KeyboardInterrupt):
            jumar.run("Go.", options(call("Bash", command=sleep, timeout=20_000), "Done."), listener)

    asyncio.run(cell())
    assert heard[-1].reason == "interrupted" and not running(sleep)
