"""What an agent is told of its role, its session and its mode."""

from jumar.agent.toolset import Toolset
from jumar.bootstrap.environment import ExecutionEnvironment
from jumar.bootstrap.services import SessionServices
from jumar.context.compaction.window import PromptSection
from jumar.context.prompt import describe_presence, describe_session, load_prompt
from jumar.core.conversation import Conversation
from jumar.core.events import Reminded
from jumar.core.protocols.agent_definition import AgentDefinition
from jumar.core.types.questions import ASK_USER

# Journals hold this text. If it changes, a session stored in plan mode is not told when that mode ends.
_PLAN_MODE = (
    "Plan mode: nothing can be changed. Look into the task, then give your plan to ExitPlanMode. "
    "If the request is only a question, just answer it."
)
_PLAN_MODE_OVER = "Plan mode is over. You may make changes."
_EXISTING_TESTS = (
    "the existing tests (you may add tests beside them, and carry a rename through them). "
    "No answer from the user lifts this. If the request changes what a test expects, do the rest, "
    "then GiveUp and say that it needs --allow-test-changes"
)


def prompt_sections(
    services: SessionServices,
    definition: AgentDefinition,
    environment: ExecutionEnvironment,
    toolset: Toolset,
    *,
    is_subagent: bool,
    has_vm_tools: bool,
) -> list[PromptSection]:
    """The parts of an agent's system prompt, which is fixed for the session."""
    options = services.options
    protected = list(options.protect)
    if options.protects_tests:
        protected.append("the test runner's configuration")
    if options.protects_tests and not options.allow_test_changes:
        protected.append(_EXISTING_TESTS)
    check = services.check.command if services.check else None
    workspace, directories = environment.workspace, environment.config.directories
    sandbox = "e2b" if has_vm_tools and environment.has_vm else workspace.sandbox
    facts = describe_session(
        workspace.root, sandbox, directories, check, protected, services.started_at, is_subagent=is_subagent
    )
    if not is_subagent:
        facts += f"\n{describe_presence(toolset.has(ASK_USER))}"
    custom = None if is_subagent else options.system_prompt
    default = load_prompt("system_small" if toolset.is_simple else "system")
    role = definition.prompt and f"# Your role\n{definition.prompt}"
    skills = services.resources.skills.listing() if toolset.has("Skill") else ""
    appended = "" if is_subagent else options.append_system_prompt
    sections = [
        PromptSection("system prompt", default if custom is None else custom, "jumar"),
        PromptSection("system prompt", load_prompt("subagent") if is_subagent else "", "jumar"),
        PromptSection("role", role, definition.source or definition.name),
        PromptSection("system prompt", facts, "jumar"),
        PromptSection("instructions", services.resources.instructions.system_prompt_text),
        PromptSection("list of skills", skills),
        PromptSection("system prompt", appended, "--append-system-prompt"),
    ]
    return [section for section in sections if section.text]


def mode_reminder(mode: str, conversation: Conversation) -> Reminded | None:
    """Say that plan mode has begun or ended, unless the model knows."""
    in_plan_mode = mode == "plan"
    if in_plan_mode == (conversation.pins.get("mode") == _PLAN_MODE):
        return None
    return Reminded("mode", _PLAN_MODE if in_plan_mode else _PLAN_MODE_OVER, pin="mode")
