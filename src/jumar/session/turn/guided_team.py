"""The built-in team for a model that is too small to run one.

The model chooses who works next, among those who have something to do, and writes the engineer's functions.
The harness does the rest. Where the work stands is read from the journal, so a new process can resume.
"""

import asyncio
import json
from collections.abc import Sequence

from msgspec.structs import replace

from jumar.agent.runner import AgentRunner
from jumar.bootstrap.builtin_agents import ENGINEER, EXPLORER, TESTER
from jumar.core.budget import StopResult
from jumar.core.events import AgentEnded, AgentStarted, Event, Reminded, TurnStarted
from jumar.core.journal_queries import last_turn, latest_event, net_changed_paths
from jumar.core.protocols.model import Request
from jumar.core.types.messages import Message, Text
from jumar.core.types.progress import Working
from jumar.models.schemas import object_schema
from jumar.util.text import join_truncated, pluralize, shorten
from jumar.verify.evaluator import Evaluator
from jumar.verify.repair.guided import GuidedRepair

_SYSTEM = "You lead a software team. Choose who works next."
_JOBS = {
    EXPLORER: "Find the functions that the failing tests reach.",
    ENGINEER: "Rewrite one buggy function.",
    TESTER: "Run the tests.",
}
_CALL_ID_PREFIX = "led_"
"""No tool call starts these agents, so their call ids are the harness's own."""
# A small model reads slowly.
_MAX_CHARS = 240
_MAX_REPORTS = 2
_Reports = Sequence[tuple[str, AgentEnded]]


class GuidedTeam:
    """Runs guided repair as the built-in team of explorer, engineer and tester."""

    def __init__(self, lead: AgentRunner, evaluator: Evaluator, repair: GuidedRepair) -> None:
        self._lead = lead
        self._evaluator = evaluator
        self._repair = repair

    async def run(self) -> None:
        """Run until the tester has seen the last change, and the engineer has nothing more to try."""
        while True:
            turn = last_turn(self._lead.log.branch())
            begun = [e for e in turn if isinstance(e, AgentStarted) and e.call_id.startswith(_CALL_ID_PREFIX)]
            endings = [(started.name, latest_event(turn, AgentEnded, started.agent)) for started in begun]
            reports = [(name, ended) for name, ended in endings if ended and ended.reason != "interrupted"]
            if endings and endings[-1][1] is None:
                started = begun[-1]
            elif not (candidates := self._candidates(reports)):
                return
            elif len(candidates) > 1:
                started = await self._assign(await self._choose(candidates, turn, reports), "the lead")
            else:
                started = await self._assign(candidates[0], "the harness")
            await self._run_member(started)

    def _candidates(self, reports: _Reports) -> list[str]:
        """Who may work next. Nobody repeats a job on the same files, so the work ends whatever is chosen."""
        changes = [index for index, (_, ended) in enumerate(reports) if ended.changed]
        since = {name for name, _ in reports[changes[-1] + 1 if changes else 0 :]}
        fixable = bool(self._repair.failing) and ENGINEER not in since
        wanted = {EXPLORER: fixable, ENGINEER: fixable, TESTER: bool(changes)}
        return [name for name in _JOBS if wanted[name] and name not in since]

    async def _choose(self, candidates: list[str], turn: Sequence[Event], reports: _Reports) -> str:
        self._lead.log.emit(Working("The lead chooses who works next"))
        # What stays the same comes first: the engine keeps what it has read of an unchanged beginning.
        lines = [f"Task: {event.prompt}" for event in turn if isinstance(event, TurnStarted)]
        for event in turn:
            if isinstance(event, Reminded) and event.kind in ("memory", "plan"):
                lines.append(f"{event.kind.capitalize()}: " + event.text.partition("\n")[2])
        lines += [f"{name} reported: {ended.text}" for name, ended in reports[-_MAX_REPORTS:]]
        lines.append(f"{pluralize(len(self._repair.failing), 'test')} still fail. Who works next?")
        lines += [f"- {name}: {_JOBS[name]}" for name in candidates]
        schema = object_schema({"next": {"type": "string", "enum": candidates}}, ["next"])
        asked = Message("user", (Text("\n".join(shorten(line, _MAX_CHARS) for line in lines)),))
        request = Request(_SYSTEM, [asked], purpose="delegation", max_output_tokens=40, schema=schema)
        reply = await (await self._lead.metered_model()).ask(request)
        try:
            return candidates[candidates.index(json.loads(reply.message.text)["next"])]
        except (ValueError, KeyError, TypeError):
            names = join_truncated(candidates)
            self._lead.warn(f"The lead named none of {names}, so {candidates[0]} works next.")
            return candidates[0]

    async def _assign(self, name: str, chooser: str) -> AgentStarted:
        services, model = self._lead.services, (await self._lead.metered_model()).model.info.name
        number = services.state.next_subagent_number()
        call_id = f"{_CALL_ID_PREFIX}{number}"
        started = AgentStarted(name, _JOBS[name], call_id, "", model, "", (), f"Chosen by {chooser}")
        return services.log.for_agent(f"{name}#{number}").record(started)

    async def _run_member(self, started: AgentStarted) -> None:
        check, log = self._evaluator.check, self._lead.log.for_agent(started.agent)

        def end(stop: StopResult) -> None:
            # What the check itself writes is nobody's work.
            changed = net_changed_paths(log.events[started.id :]) if started.name == ENGINEER else []
            own = tuple(path for path in changed if path not in self._evaluator.check_artifacts)
            log.record(AgentEnded(stop.reason, stop.text, 0, own))

        work = {EXPLORER: self._explore, ENGINEER: self._fix, TESTER: self._test}[started.name]
        self._evaluator.check = replace(check, log=log)  # its runs, and the repair's tries, are this agent's
        try:
            end(await work())
        except asyncio.CancelledError:
            end(StopResult("interrupted", "Interrupted."))
            raise
        finally:
            self._evaluator.check = check

    async def _explore(self) -> StopResult:
        located = await self._repair.find_suspects()
        places = list(dict.fromkeys(each.statement.unit.place for each in located.suspects))
        reached = join_truncated(places, 4) or "no function that may be rewritten"
        return StopResult("done", f"The failing tests reach {reached}.")

    async def _fix(self) -> StopResult:
        if not await self._repair.fix_one():
            return StopResult("gave_up", "No rewrite made fewer tests fail.")
        self._evaluator.judgement = None
        return StopResult("done", f"Rewrote {self._repair.rewritten[-1]}.")

    async def _test(self) -> StopResult:
        judgement = await self._evaluator.evaluate()
        return StopResult("done", f"Verdict: {judgement.verdict}. {judgement.reason}")
