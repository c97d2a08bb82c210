"""A lead and three specialists, with planning, a sandbox, memory, checkpoints and your review.

    python 5_whole_harness.py        start
    python 5_whole_harness.py ID     resume after a pause or a kill

Its check needs pytest.
"""

import sys
from pathlib import Path

from sample import make_workspace

from jumar import Agent, Crew, Process, Task, tool

make_workspace()


@tool
def count_todos(path: str = ".") -> int:
    """Count the TODO comments under path."""
    # This runs in your own process, outside the sandbox, so it must check the path itself.
    root = Path("workspace").resolve()
    place = root / path
    files = [file.resolve() for file in (place, *place.rglob("*.py")) if file.is_file()]
    return sum(file.read_bytes().count(b"TODO") for file in files if file.is_relative_to(root))


explorer = Agent(
    role="Codebase Explorer", goal="Find the files that matter.", tools=["Read", "Grep", "Glob", count_todos]
)
engineer = Agent(
    role="Software Engineer", goal="Make the change.", tools=["Read", "Edit", "Write"], reasoning=True
)
tester = Agent(role="Test Runner", goal="Run the tests and report.", tools=["Bash", "Read"])
lead = Agent(role="Engineering Lead", goal="Delegate until the tests pass.", allow_delegation=True)

task = Task(
    description="{objective}",
    expected_output="What changed, and the test result.",
    check="python -m pytest -q",
    protect=["tests/**"],
    human_input=True,
)
crew = Crew(
    agents=[explorer, engineer, tester],
    tasks=[task],
    manager_agent=lead,
    process=Process.hierarchical,
    workspace="./workspace",
    planning=True,
    memory=True,
    checkpoint=True,
)

if sys.argv[1:]:
    result = crew.kickoff(resume=sys.argv[1])
else:
    result = crew.kickoff(inputs={"objective": "Fix the failing tests in account.py"})

if result.done:
    print(result.raw, result.status, sep="\n")
elif result.reason == "paused":
    print(f"Once you have answered: python {sys.argv[0]} {result.session_id}")
raise SystemExit(result.exit_code)
