"""Three ways to keep a long task tied to its goal: a plan made first, an approved plan, and reasoning."""

import re
from collections.abc import Sequence

from jumar.agent.runner import AgentRunner
from jumar.context.prompt import prompt_text
from jumar.core.events import Configured, Event, ModelReplied, Reminded, TodosChanged
from jumar.core.journal_queries import latest
from jumar.core.protocols.approval import Question
from jumar.core.protocols.model import Request
from jumar.core.types.messages import Message, Text
from jumar.core.types.progress import WarningMessage, Working
from jumar.core.types.todos import MAX_TODOS, Todo, as_checklist
from jumar.permissions.approvals import NOBODY
from jumar.util.errors import ToolError
from jumar.util.text import shorten

_STEP = re.compile(r"(?im)^[ #*]{0,4}(?:step +)?\d+[.):]\**\s+(.+)$")
_BULLET = re.compile(r"(?m)^[-*•] +(?:\[.\] )?(.+)$")
_VERDICT = re.compile(r"(?i)\W*\b(not[ _]ready|ready)\b\W*$")
_REFINE = "Close that gap. Write the whole approach again, and end with READY or NOT READY."
_MOST_FILES = 150
_SHORT_REPLY = 200
"""Tokens. A small model writes slowly, and does not know when to stop."""


async def plan_first(member: AgentRunner, task: str, failures: str) -> None:
    parts = member.parts
    member.log.show(Working("Planning"))
    model = await member.metered(parts.options.planning_model)
    info, root, workspace = model.model.info, parts.site.root, parts.site.workspace
    files = sorted((await parts.guard.first()).files(), key=lambda path: (path.count("/"), path))
    listed = [
        path
        for path in files[: min(_MOST_FILES, info.context_window // 200)]
        if workspace.can_read(root / path)
    ]
    team = next((spec.description.partition("\n")[2] for spec in member.specs if spec.name == "Agent"), "")
    facts = {
        "Request": shorten(task, info.context_window),
        "The check, as it stands": shorten(failures, 1_500),
        "Team": team if member.definition.leads else "",
        f"Files ({len(listed)} of {len(files)})": "\n".join(listed),
    }
    text = "\n\n".join(f"# {title}\n{body}" for title, body in facts.items() if body)
    limit = _SHORT_REPLY if info.small else None
    reply = await model.ask(
        Request(prompt_text("plan"), [_user(text)], purpose="planning", max_output_tokens=limit)
    )
    if plan := reply.message.text.strip():
        _adopt(
            member, plan, "A plan, made before anyone read the code. Depart from it where the code says so."
        )
    else:
        member.log.show(WarningMessage("The planner gave no plan, so the work goes on without one."))


async def submit_plan(member: AgentRunner, plan: str, call_id: str) -> str:
    parts = member.parts
    if parts.mode != "plan":
        raise ToolError("You are not in plan mode. Go on with the work.")
    reason = f"If you approve, the work begins, in mode {parts.mode_after_plan}."
    answer = await parts.approvals.ask(Question("plan", plan, reason, call_id))
    if answer.message == NOBODY:
        return f"{NOBODY} Give the whole plan as your final answer."
    if not answer.approved:
        return f"The plan was not approved, and plan mode goes on. {answer.message}".strip()
    if parts.mode == "plan":  # the approver may have chosen another meanwhile
        parts.mode = parts.mode_after_plan
        parts.log.record(Configured({"permission_mode": parts.mode}))
    _adopt(member, plan, "The plan that the user approved.")
    return "The plan is approved. Carry it out."


async def reason(member: AgentRunner, task: str, attempts: int) -> None:
    """Draft an approach, and refine it until the model finds it ready."""
    model, approach = await member.metered(), ""
    tools = f"Your tools will be: {', '.join(spec.name for spec in member.specs) or 'none'}."
    task = shorten(task, model.model.info.context_window)
    messages = [_user(f"{task}\n\n{tools}\n{prompt_text('reason')}")]
    limit = _SHORT_REPLY if model.model.info.small else None
    for _ in range(attempts):
        member.log.show(Working("Working out an approach"))
        reply = await model.ask(
            Request(member.system, messages, purpose="reasoning", max_output_tokens=limit)
        )
        text = reply.message.text.strip()
        verdict = _VERDICT.search(text[-40:])
        approach = text[: len(text) - len(verdict[0])] if verdict else text or approach
        if not (verdict and verdict[1].lower().startswith("not")):
            break
        messages = [*messages, Message("assistant", (Text(text),)), _user(_REFINE)]
    else:
        member.log.show(
            WarningMessage(f"{member.definition.name} starts on an approach that it does not find ready.")
        )
    if approach.strip():
        member.log.record(
            Reminded("approach", f"The approach that you worked out:\n{approach}", pin="approach")
        )


def open_todos(member: AgentRunner, work: Sequence[Event]) -> Reminded | None:
    """Finishing with open items draws one reminder. `work` is the turn so far."""
    own = [event for event in work if event.agent == member.log.agent]
    if (todos := latest(own, TodosChanged)) is None or not member.has("TodoWrite"):
        return None
    left = [todo for todo in todos.todos if todo.status != "completed"]
    if not left or any(isinstance(event, Reminded) and event.kind == "todos" for event in own):
        return None
    text = f"Your list has open steps:\n{as_checklist(left)}\nFinish them, or update it and say why not."
    return Reminded("todos", text)


def has_done(work: Sequence[Event], member: AgentRunner, *purposes: str) -> bool:
    return any(
        isinstance(event, ModelReplied) and event.agent == member.log.agent and event.purpose in purposes
        for event in work
    )


def _adopt(member: AgentRunner, plan: str, heading: str) -> None:
    steps = _STEP.findall(plan) or _BULLET.findall(plan)
    todos = tuple(Todo(shorten(step.replace("**", "").strip(), 300)) for step in steps[:MAX_TODOS])
    if todos:
        member.log.record(TodosChanged(todos))
    listed = " Its steps are on your list: keep that up to date with TodoWrite." * (
        bool(todos) and member.has("TodoWrite")
    )
    member.log.record(Reminded("plan", f"{heading}{listed}\n{shorten(plan, 8_000)}", pin="plan"))


def _user(text: str) -> Message:
    return Message("user", (Text(text),))
