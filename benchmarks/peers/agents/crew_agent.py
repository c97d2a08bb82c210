import subprocess
import sys

from crewai import Agent, Crew, Task
from crewai.tools import tool


@tool("shell")
def shell(command: str) -> str:
    """Run a command."""
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    return done.stdout + done.stderr


agent = Agent(
    role="Engineer",
    goal="Do the task.",
    backstory="You work in a shell.",
    llm="anthropic/claude-sonnet-4-6",
    tools=[shell],
    max_iter=1000,
)
Crew(agents=[agent], tasks=[Task(description=sys.argv[1], expected_output="A word.", agent=agent)]).kickoff()
