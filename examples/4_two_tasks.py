"""Two tasks in order, followed as a stream. The second is given the first one's answer."""

import asyncio

from sample import make_workspace

from jumar import Agent, Crew, CrewOutput, Task
from jumar.events import TextDelta

make_workspace()

explorer = Agent(role="Codebase Explorer", goal="Find the cause.", tools=["Read", "Grep", "Glob"])
engineer = Agent(role="Software Engineer", goal="Make the change.", tools=["Read", "Edit"], reasoning=True)
find = Task(description="Why do the tests fail?", expected_output="Each bug, with its line.", agent=explorer)
fix = Task(description="Fix those bugs.", agent=engineer, check="python -m unittest", protect=["tests/**"])
crew = Crew(agents=[explorer, engineer], tasks=[find, fix], workspace="./workspace", memory=True)


async def main() -> int:
    async for event in crew.stream():
        if isinstance(event, TextDelta):
            print(event.text, end="", flush=True)
    assert isinstance(event, CrewOutput)  # the last item
    print(f"\n{event.status}")
    return event.exit_code


raise SystemExit(asyncio.run(main()))
