"""Running one agent's helpers. Each is the same loop, with its own view of the one journal."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from jumar.agent.planning import has_done, open_todos, reason
from jumar.agent.runner import STRICTEST_FIRST, AgentRunner
from jumar.agent.skills import resume_skills, use_skill
from jumar.core.budget import Budget, LimitReached, StopResult
from jumar.core.events import (
    AgentEnded,
    AgentStarted,
    Event,
    ModelReplied,
    Reminded,
    ToolStarted,
    TurnStarted,
)
from jumar.core.journal_queries import net_changes, unfinished_step
from jumar.core.protocols.agent_definition import AgentAccess, AgentDefinition
from jumar.core.protocols.tool import Interrupted
from jumar.core.spawner import SubagentRequest
from jumar.core.types.progress import WarningMessage
from jumar.util.errors import ModelError, ToolError, UsageError
from jumar.util.text import join_truncated, pluralize

if TYPE_CHECKING:
    from jumar.agent.isolation import Copy

MOST_DEPTH = 3
MOST_AT_ONCE = 8
"""Of one agent's helpers; more wait. In the whole tree it is twice that, and more are refused."""
_READERS = {"Read", "Grep", "Glob", "WebFetch", "TodoWrite", "GiveUp"}


class Equip(Protocol):
    def __call__(self, member: AgentRunner, *, small: bool) -> AgentRunner: ...


class Subagents:
    def __init__(self, caller: AgentRunner, equip: Equip) -> None:
        self._caller, self._parts, self._equip = caller, caller.parts, equip
        self._places = asyncio.Semaphore(MOST_AT_ONCE)
        self._merging = asyncio.Lock()

    @cached_property
    def helpers(self) -> Mapping[str, str]:
        caller, known = self._caller, self._parts.knowledge.helpers
        if caller.depth >= MOST_DEPTH:
            return {}
        names = set(known)
        for member in self._lineage():
            names = _callable(member.definition, names)
        rules = caller.site.confinement.rules
        return {
            name: helper.description
            for name, helper in known.items()
            if name in names and not rules.for_call("deny", "Agent", {"subagent_type": name})
        }

    def runs_apart(self, assignment: SubagentRequest) -> bool:
        return self._only_reads(assignment) or self._is_isolated(assignment)

    async def run(self, assignment: SubagentRequest, call_id: str) -> AgentEnded:
        definition = self._parts.knowledge.helpers[assignment.helper]
        started, ended = self._begun(call_id)
        if started:
            if ended:
                return ended
            if not definition.resumable:
                raise ToolError(
                    "Outcome unknown: the session stopped while this helper ran. Look before you repeat it."
                )
        if not self._only_reads(assignment):
            await self._caller.sweep()
        async with self._place():
            self._parts.helpers_started += started is None
            name = started.agent if started else f"{definition.name}#{self._parts.helpers_started}"
            if not self._is_isolated(assignment):
                return await self._run(definition, name, assignment, call_id, started)
            from jumar.agent.isolation import isolated_copy

            async with isolated_copy(self._caller, name, self._merging) as copy:
                return await self._run(definition, name, assignment, call_id, started, copy)

    async def _run(
        self,
        definition: AgentDefinition,
        name: str,
        assignment: SubagentRequest,
        call_id: str,
        started: AgentStarted | None,
        copy: "Copy | None" = None,
    ) -> AgentEnded:
        caller, log = self._caller, self._caller.log.of_agent(name)
        site = copy.site if copy else caller.site
        since = started.id if started else len(log.events) + 1
        with contextlib.closing(
            AgentRunner(self._parts, definition, log, site, caller, copy or caller.copy, since)
        ) as helper:
            helper.model = assignment.model or helper.model
            helper.own_budget = Budget(definition.max_turns, within=caller.budget)
            info = (await helper.metered()).model.info
            self._equip(helper, small=info.small)
            started = started or log.record(
                AgentStarted(
                    definition.name,
                    assignment.prompt,
                    call_id,
                    caller.log.agent,
                    info.name,
                    helper.system,
                    helper.specs,
                    assignment.description,
                )
            )
            writes = not self._only_reads(assignment)
            try:
                mark = await caller.copy.mark(name) if caller.copy and writes else None
                ending = await self._work(helper, started)
            except asyncio.CancelledError as error:
                changed = self._changed(started) if writes and not helper.copy else ()
                log.record(AgentEnded("interrupted", "Interrupted.", self._calls(helper, started), changed))
                # In place of the output of its last command, which is not for its caller's context.
                error.args = (Interrupted(f"The helper had changed {join_truncated(changed, 12)}."),) * bool(
                    changed
                )
                raise
            finally:
                # Else they would write on in another's turn, and in another's name.
                jobs = await helper.end_jobs()
            changed, unmerged = self._changed(started) if writes else (), ""
            if copy:
                changed, unmerged = await copy.merge()
            elif caller.copy and mark is not None:
                changed = await caller.copy.accept_since(mark)
            ended = f"[Its background jobs were ended with it: {join_truncated(jobs)}.]\n" if jobs else ""
            return log.record(
                AgentEnded(
                    ending.reason, ended + ending.text, self._calls(helper, started), changed, unmerged
                )
            )

    async def _work(self, helper: AgentRunner, started: AgentStarted) -> StopResult:
        async def review(answer: str) -> Reminded | None:
            return open_todos(helper, helper.past()) or (
                await hooks.stop(helper, answer, helper.past()) if hooks else None
            )

        hooks = self._parts.hooks
        earlier, definition = helper.past(), helper.definition
        helper.budget.turns = _model_calls(earlier, started.agent)
        try:
            resume_skills(helper, Subagents(helper, self._equip), earlier)
            if not has_done(earlier, helper, "work"):
                if hooks:
                    await hooks.subagent_start(helper)
                await helper.recall(started.prompt)
                await self._preload_skills(helper)
                if definition.reasoning_attempts and "approach" not in helper.conversation.pins:
                    await reason(helper, started.prompt, definition.reasoning_attempts)
            return await helper.work(review, unfinished_step(earlier, started.agent))
        except LimitReached as limit:
            if limit.budget is self._parts.budget:
                raise  # it ends the turn, and a resumed turn finds the helper where it was
            whose = "its" if limit.budget is helper.own_budget else "its caller's"
            calls = pluralize(limit.budget.max_turns or 0, "model call")
            return StopResult("max_turns", f"Stopped at {whose} limit of {calls}.")
        except ModelError as error:
            return StopResult("context_full" if error.kind == "overflow" else "model_error", str(error))

    async def _preload_skills(self, helper: AgentRunner) -> None:
        for name in helper.definition.skills:
            if f"skill:{name}" not in helper.conversation.pins:
                try:
                    await use_skill(helper, Subagents(helper, self._equip), name, "", by_model=True)
                except (ToolError, UsageError) as error:
                    helper.log.show(
                        WarningMessage(f"The agent {helper.definition.name} goes without a skill. {error}")
                    )

    @contextlib.asynccontextmanager
    async def _place(self) -> AsyncIterator[None]:
        async with self._places:
            if self._parts.helpers_running >= 2 * MOST_AT_ONCE:
                raise ToolError(
                    f"{2 * MOST_AT_ONCE} helpers are at work, which is the limit. Do this yourself."
                )
            self._parts.helpers_running += 1
            try:
                yield
            finally:
                self._parts.helpers_running -= 1

    def _lineage(self) -> list[AgentRunner]:
        """Those whose limits on delegation bind the caller. A lead's team answers for itself."""
        members = [self._caller]
        while (above := members[-1].caller) and not above.definition.leads:
            members.append(above)
        return members

    def _begun(self, call_id: str) -> tuple[AgentStarted | None, AgentEnded | None]:
        """What an earlier process has done of a call in the caller's latest reply."""
        caller, ends = self._caller.log.agent, dict[str, AgentEnded]()
        for event in self._caller.log.backwards():
            match event:
                case AgentEnded():
                    ends.setdefault(event.agent, event)
                case AgentStarted() if (event.call_id, event.caller) == (call_id, caller):
                    return event, ends.get(event.agent)
                case ModelReplied(purpose="work") if event.agent == caller:
                    break
                case TurnStarted():
                    break
        return None, None

    def _only_reads(self, assignment: SubagentRequest) -> bool:
        definition = self._parts.knowledge.helpers[assignment.helper]
        readers = _READERS.union(self._parts.site.gate_options.harmless_tools)
        by_its_tools = definition.tools is not None and readers.issuperset(definition.tools)
        return self._parts.mode == "plan" or self._reach(definition) == "read" or by_its_tools

    def _reach(self, definition: AgentDefinition) -> AgentAccess:
        """The most that it can do, by itself or through those that it leads."""
        known, team = self._parts.knowledge.helpers, {definition.name: definition}
        leads = [definition] if definition.leads else []
        while leads:
            for name in _callable(leads.pop(), known.keys() - team.keys()):
                team[name] = known[name]
                leads += [known[name]] if known[name].leads else []
        widest = max((member.access for member in team.values()), key=STRICTEST_FIRST.index)
        return min(widest, self._caller.grants, key=STRICTEST_FIRST.index)

    def _is_isolated(self, assignment: SubagentRequest) -> bool:
        """One that is in a copy already has its helpers take turns there."""
        definition = self._parts.knowledge.helpers[assignment.helper]
        writes = not self._only_reads(assignment) and self._reach(definition) == "write"
        return (
            (assignment.isolated or definition.isolated) and writes and self._caller.site is self._parts.site
        )

    def _calls(self, helper: AgentRunner, started: AgentStarted) -> int:
        return len(
            {e.call_id for e in helper.past() if isinstance(e, ToolStarted) and e.agent == started.agent}
        )

    def _changed(self, started: AgentStarted) -> tuple[str, ...]:
        """Writers take turns, so what changed while it ran is its work."""
        return tuple(net_changes(self._caller.log.events[started.id :]))


def _callable(definition: AgentDefinition, names: set[str]) -> set[str]:
    for text in definition.tools or ():
        if limited := re.fullmatch(r"Agent\((.*)\)", text):
            names = names & {name.strip() for name in limited[1].split(",")}
    return names


def _model_calls(events: Sequence[Event], agent: str) -> int:
    """With those of its helpers."""
    tree = {agent}
    for event in events:
        if isinstance(event, AgentStarted) and event.caller in tree:
            tree.add(event.agent)
    return sum(isinstance(event, ModelReplied) and event.agent in tree for event in events)
