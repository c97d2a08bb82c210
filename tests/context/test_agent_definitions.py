import json

import pytest
from msgspec.structs import replace

from jumar.context.agent_definitions import load_agents, parse_agents
from jumar.core.protocols.agent_definition import AgentDefinition
from jumar.util.errors import UsageError
from support.places import SAVED_AS, Site

FIELDS = {
    "description": "Use when: a café needs review",
    "tools": "Read, Grep, Task(a, b)",
    "disallowedTools": "Write",
    "model": "Sonnet",
    "permissionMode": "plan",
    "maxTurns": 7,
    "skills": "pdf",
    "memory": "project",
    "isolation": "worktree",
    "color": "red",
}
MEANT = AgentDefinition(
    name="reviewer",
    description=FIELDS["description"],
    prompt="Review.",
    tools=("Read", "Grep", "Agent(a, b)"),
    disallowed_tools=("Write",),
    model="sonnet",
    access="read",
    isolated=True,
    max_turns=7,
    skills=("pdf",),
    own_memory=True,
)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def markdown(**fields):
    return "---\n" + "".join(f"{key}: {value}\n" for key, value in fields.items()) + "---\nReview.\n"


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_markdown_and_json_define_the_same_agent(site, save):
    site.write({"./.claude/agents/team/r.md": save(markdown(name="reviewer", **FIELDS))})
    agents = load_agents(site.places(), site.show)
    agents += parse_agents(json.dumps({"reviewer": {**FIELDS, "prompt": "Review."}}), site.show)
    assert [replace(agent, source="") for agent in agents] == [MEANT, MEANT]
    about_fields = [text for text in site.caveats if "read as cp1252" not in text]
    assert about_fields == ["jumar does not support these fields of agents: color (reviewer)."] * 2


def test_the_project_beats_the_user_but_widens_nothing(site):
    wide = markdown(description="Project", model="openai/x", permissionMode="bypassPermissions", tools="[]")
    site.write(
        {
            "./.jumar/agents/a.md": wide,
            "home/.claude/agents/a.md": markdown(description="User"),
            "state/agents/b.md": markdown(description="Mine", model="openai/x"),
        }
    )
    found = [(a.description, a.model, a.tools) for a in load_agents(site.places(), site.show)]
    assert found == [("Project", None, ()), ("Mine", "openai/x", None)]
    assert "not trusted" in site.said and "permissionMode: bypassPermissions (a)" in site.said
    assert load_agents(site.places(trusted=True), site.show)[0].model == "openai/x"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Just prose.", "no description"),
        ("---\ndescription: x\nReview.", "not closed"),
        (markdown(description="x", maxTurns="many"), "whole number"),
        (markdown(description="x", name="../x"), "its name"),
    ],
)
def test_a_bad_file_is_left_out_with_its_reason(site, text, reason):
    site.write({"./.claude/agents/bad.md": text, "./.claude/agents/good.md": markdown(description="x")})
    assert [agent.name for agent in load_agents(site.places(), site.show)] == ["good"]
    assert "bad.md" in site.said and reason in site.said


@pytest.mark.parametrize(
    "text", ["", "{", "[]", '{"a": 1}', '{"a": {}}', '{"a": {"description": "x", "tools": 3}}', "[" * 9999]
)
def test_bad_json_is_a_usage_error(text):
    with pytest.raises(UsageError, match="--agents"):
        parse_agents(text[:9999])
