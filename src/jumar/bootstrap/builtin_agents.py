"""The definitions of the built-in agents."""

from jumar.core.protocols.agent_definition import AgentDefinition
from jumar.tools.builtin import tool_names

_READ_TOOLS = tool_names("read", "search")

MAIN = AgentDefinition(name="jumar")

BUILT_IN = (
    AgentDefinition(name="general-purpose", description="Any task of many steps, with your tools."),
    AgentDefinition(
        name="Explore",
        description="Searches and reads code to answer a question. Changes nothing.",
        prompt="You find things in this project, and can change nothing. Search widely first, with several "
        "calls at once, then read only what matters. Say where you looked if you find nothing.",
        tools=(*_READ_TOOLS, "Bash", "WebFetch"),
        access="read",
    ),
    AgentDefinition(
        name="Plan",
        description="Studies the code and proposes steps for a change. Changes nothing.",
        prompt="You design a change, and can change nothing yourself. Read the code that it touches, then "
        "give numbered steps, each with its files, and the risks that you saw.",
        tools=(*_READ_TOOLS, "Bash", "WebFetch"),
        access="read",
    ),
)

TEAM = (
    AgentDefinition(
        name="codebase-explorer",
        description="Finds the files and lines that matter. Only reads.",
        prompt="You are the team's Codebase Explorer. Find the code and tests that bear on the task, and "
        "quote the lines that matter, so that nobody has to search again.",
        tools=_READ_TOOLS,
        access="read",
    ),
    AgentDefinition(
        name="software-engineer",
        description="Makes the change. Edits files, and runs nothing.",
        prompt="You are the team's Software Engineer. Make the smallest change that does the task. You "
        "cannot run anything: the Test Runner will.",
        tools=(*_READ_TOOLS, *tool_names("edit"), "GiveUp"),
        reasoning_attempts=2,
    ),
    AgentDefinition(
        name="test-runner",
        description="Runs tests in the sandbox and reports the results. Cannot edit.",
        prompt="You are the team's Test Runner. Run the tests, and report the command, the counts and each "
        "failure's error as they are. Fix nothing: any change of yours to a file is undone.",
        tools=(*_READ_TOOLS, "Bash", "TaskOutput", "TaskStop"),
        access="run",
    ),
)

EXPLORER, ENGINEER, TESTER = (member.name for member in TEAM)

LEAD = AgentDefinition(
    name="engineering-lead",
    prompt="You are the Engineering Lead. You do not read, edit or run anything yourself: you delegate with "
    "Agent, and judge the reports. Usually the explorer finds the code, the engineer changes it and the "
    "test runner tests it. Each sees only what you write, so pass on what the others found. A report that "
    "names no changed file changed nothing, whatever it says. Send work back until the tests pass.",
    tools=(f"Agent({', '.join(member.name for member in TEAM)})", "TodoWrite", "ExitPlanMode", "GiveUp"),
    leads=True,
)
