"""Using a skill: the user's `/name`, or the model's Skill call."""

from collections.abc import Sequence

from jumar.agent.interceptors import Veto, forbid
from jumar.agent.runner import AgentRunner
from jumar.context.skills import Skill
from jumar.core.events import Event, Reminded
from jumar.core.spawner import Spawner, SubagentRequest
from jumar.core.types.messages import ToolCall
from jumar.core.types.rules import RuleEntry
from jumar.tools.agent import DEFAULT_SUBAGENT
from jumar.util.errors import ToolError

_SOURCE = "a skill in use"
_PIN = "skill:"
_WHO = "While this skill is in use, the agent"


async def use_skill(
    member: AgentRunner, spawner: Spawner, name: str, arguments: str, *, by_model: bool
) -> str:
    """What it grants, forbids or chooses holds until the turn ends."""
    parts, skills, log = member.parts, member.parts.knowledge.skills, member.log

    async def run_shell(command: str) -> str:
        if not parts.settings.skill_shell:
            raise ToolError("The settings forbid commands in skills (disableSkillShellExecution).")
        call = ToolCall(f"skill_{len(log.events)}", "Bash", {"command": command})
        (output,) = await member.gateway().run([call], asked_by_model=False)
        if output.is_error and "exit_code" not in output.details:
            raise ToolError(output.text)
        return output.text

    if (skill := skills.find(name)) and (
        skill.model_invocable and skill.name == name if by_model else skill.user_invocable
    ):
        _grant(member, skill)
    text = await skills.expand(name, arguments, run_shell, by_model=by_model, session_id=parts.record.id)
    assert skill
    _bind(member, spawner, skill)
    if helper := _helper_for(member, spawner, skill):
        ended = await spawner.run(
            SubagentRequest(helper, text, f"/{name}", skills.model(skill)), f"skill_{len(log.events)}"
        )
        text = f"A helper has carried out this skill ({ended.reason}). Pass on its report:\n{ended.text}"
    log.record(Reminded("skill", f"The skill {name}:\n{text}", pin=_PIN + name))
    return f"Loaded {name}. Its text follows."


def resume_skills(member: AgentRunner, spawner: Spawner, turn: Sequence[Event]) -> None:
    """A turn that goes on, after a pause or a kill, is still bound by the skills that it has loaded."""
    skills = member.parts.knowledge.skills
    pins = [event.pin for event in turn if isinstance(event, Reminded) and event.agent == member.log.agent]
    for pin in pins:
        if pin.startswith(_PIN) and (skill := skills.find(pin.removeprefix(_PIN))):
            _grant(member, skill)
            _bind(member, spawner, skill)


def leave_skills(member: AgentRunner) -> None:
    member.parts.site.confinement.rules.withdraw(_SOURCE)
    member.model = member.definition.model
    member.interceptors[:] = [
        each for each in member.interceptors if not (isinstance(each, Veto) and each.why.startswith(_WHO))
    ]


def _grant(member: AgentRunner, skill: Skill) -> None:
    site = member.parts.site
    for rule in member.parts.knowledge.skills.allowed_tools(skill.name):
        site.confinement.rules.add(RuleEntry("allow", rule, _SOURCE, site.root))


def _bind(member: AgentRunner, spawner: Spawner, skill: Skill) -> None:
    if skill.disallowed_tools:
        member.interceptors.append(forbid(member, skill.disallowed_tools, _WHO))
    if not _helper_for(member, spawner, skill):
        member.model = member.parts.knowledge.skills.model(skill) or member.model


def _helper_for(member: AgentRunner, spawner: Spawner, skill: Skill) -> str | None:
    helper = skill.agent or DEFAULT_SUBAGENT
    return helper if skill.fork and helper in spawner.helpers and member.has("Agent") else None
