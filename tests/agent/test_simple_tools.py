"""What a small model is shown."""

import jumar
from jumar import events
from jumar.context.prompt import load_prompt
from jumar.testing import ScriptedModel, call
from support.runs import write

BASIC = {
    "Read": ["file_path"],
    "Edit": ["file_path", "old_string", "new_string"],
    "Write": ["file_path", "content"],
    "Grep": ["pattern"],
    "Bash": ["command"],
    "GiveUp": ["reason"],
}


def small(*steps):
    return ScriptedModel([*steps, "Done."], small=True)


def shown(model):
    return {tool.name: list(tool.parameters["properties"]) for tool in model.requests[-1].tools}


async def test_it_gets_basic_tools_and_a_short_prompt(harness, project):
    write(project, {"a.txt": "one\n", "AGENTS.md": "Use tabs."})
    run = await harness.run(small(call("Read", file_path="a.txt")), append_system_prompt="Be kind.")
    system = run.model.requests[0].system
    assert shown(run.model) == BASIC and "one" in run.results[0] and not run.of(events.ToolsChanged)
    assert system.startswith(load_prompt("system_small")) and "Use tabs." in system and "Be kind." in system


async def test_tools_that_the_user_added_or_named_come_whole(harness):
    @jumar.tool
    def weather(city: str, days: int = 1) -> str:
        """Get the forecast."""
        return "Rain."

    run = await harness.run(small(), custom_tools=[weather], allowed_tools=["WebFetch(domain:a.test)"])
    assert shown(run.model) == BASIC | {"WebFetch": ["url", "prompt"], "weather": ["city", "days"]}


async def test_without_a_shell_it_can_still_list_files(harness):
    run = await harness.run(small(), disallowed_tools=["Bash"])
    assert "Glob" in shown(run.model)


async def test_a_list_of_tools_gives_their_full_form_and_the_full_prompt(harness):
    run = await harness.run(small(), tools=["Read", "Glob"])
    assert shown(run.model) == {
        "Read": ["file_path", "offset", "limit", "pages"],
        "Glob": ["pattern", "path"],
    }
    assert run.model.requests[0].system.startswith(load_prompt("system"))


async def test_a_larger_model_that_takes_over_gets_the_full_form_and_the_user_is_told_the_rest(harness):
    large, seen = ScriptedModel(["Done."]), []
    async with jumar.Session(harness.options(small())) as session:
        await session.run("One.")
        await session.set_model(large)
        await session.run("Two.", seen.append)
    assert "offset" in shown(large)["Read"] and "WebFetch" in shown(large)
    assert any(isinstance(event, events.Notice) and "small model" in event.text for event in seen)
