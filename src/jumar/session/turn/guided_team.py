"""The built-in team for a model that is too small to run one.

The model chooses who works next, among those who have something to do, and writes the engineer's functions.
The harness does the rest. Where the work stands is read from the journal, so a new process can go on.
"""

import asyncio
import json
from collections.abc import Sequence

from msgspec.structs import replace

from jumar.agent.runner import AgentRunner
from jumar.bootstrap.builtin_agents import ENGINEER, EXPLORER, TESTER
from jumar.core.budget import StopResult
from jumar.core.events import AgentEnded, AgentStarted, Event, Reminded, TurnStarted
from jumar.core.journal_queries import last_turn, latest, net_changes
from jumar.core.protocols.model import Request
from jumar.core.types.messages import Message, Text
from jumar.core.types.progress import WarningMessage, Working
from jumar.util.text import join_truncated, pluralize, shorten
from jumar.verify.evaluator import Evaluator
from jumar.verify.repair.guided import GuidedRepair

_SYSTEM = "You lead a software team. Choose who works next."
_JOBS = {
    EXPLORER: "Find the functions that the failing tests reach.",
    ENGINEER: "Rewrite one faulty function.",
    TESTER: "Run the tests.",
}
_CALL = "led_"
"""No tool call starts these agents, so their call ids are the harness's own."""
# A small model reads slowly.
_MOST_CHARS = 240
_MOST_REPORTS = 2


class LedTeam:
    def __init__(self, lead: AgentRunner, evaluator: Evaluator, repair: GuidedRepair) -> None:
        self._lead, self._evaluator, self._repair = lead, evaluator, repair

    async def run(self) -> None:
        """Until the tester has seen the last change, and the engineer has nothing more to try."""
        while True:
            turn = last_turn(self._lead.log.branch())
            begun = [e for e in turn if isinstance(e, AgentStarted) and e.call_id.startswith(_CALL)]
            endings = [(started.name, latest(turn, AgentEnded, started.agent)) for started in begun]
            reports = [(name, ended) for name, ended in endings if ended and ended.reason != "interrupted"]
            if endings and endings[-1][1] is None:
                await self._carry_out(begun[-1])
            elif able := self._able(reports):
                chosen = await self._choose(able, turn, reports) if able[1:] else able[0]
                await self._carry_out(await self._assign(chosen, "the lead" if able[1:] else "the harness"))
            else:
                return

    def _able(self, reports: Sequence[tuple[str, AgentEnded]]) -> list[str]:
        """Nobody does the same job twice on the same files, so the work ends whatever the lead chooses."""
        changes = [index for index, (_, ended) in enumerate(reports) if ended.changed]
        since = {name for name, _ in reports[changes[-1] + 1 if changes else 0 :]}
        mendable = bool(self._repair.failing) and ENGINEER not in since
        wanted = {EXPLORER: mendable, ENGINEER: mendable, TESTER: bool(changes)}
        return [name for name in _JOBS if wanted[name] and name not in since]

    async def _choose(
        self, able: list[str], turn: Sequence[Event], reports: Sequence[tuple[str, AgentEnded]]
    ) -> str:
        self._lead.log.show(Working("The lead chooses who works next"))
        # What stays the same comes first: the engine keeps what it has read of an unchanged beginning.
        lines = [f"Task: {event.prompt}" for event in turn if isinstance(event, TurnStarted)]
        for event in turn:
            if isinstance(event, Reminded) and event.kind in ("memory", "plan"):
                lines.append(f"{event.kind.capitalize()}: " + event.text.partition("\n")[2])
        lines += [f"{name} reported: {ended.text}" for name, ended in reports[-_MOST_REPORTS:]]
        lines.append(f"{pluralize(len(self._repair.failing), 'test')} still fail. Who works next?")
        lines += [f"- {name}: {_JOBS[name]}" for name in able]
        schema = {
            "type": "object",
            "properties": {"next": {"type": "string", "enum": able}},
            "required": ["next"],
            "additionalProperties": False,
        }
        asked = Message("user", (Text("\n".join(shorten(line, _MOST_CHARS) for line in lines)),))
        request = Request(_SYSTEM, [asked], purpose="delegation", max_output_tokens=40, schema=schema)
        reply = await (await self._lead.metered()).ask(request)
        try:
            return able[able.index(json.loads(reply.message.text)["next"])]
        except (ValueError, KeyError, TypeError):
            self._lead.log.show(
                WarningMessage(f"The lead named none of {join_truncated(able)}, so {able[0]} works next.")
            )
            return able[0]

    async def _assign(self, name: str, chooser: str) -> AgentStarted:
        parts, model = self._lead.parts, (await self._lead.metered()).model.info.name
        parts.helpers_started += 1
        number = parts.helpers_started
        return parts.log.of_agent(f"{name}#{number}").record(
            AgentStarted(name, _JOBS[name], f"{_CALL}{number}", "", model, "", (), f"Chosen by {chooser}")
        )

    async def _carry_out(self, started: AgentStarted) -> None:
        check, log = self._evaluator.check, self._lead.log.of_agent(started.agent)

        def end(ending: StopResult) -> None:
            # What the check itself writes is nobody's work.
            changed = net_changes(log.events[started.id :]) if started.name == ENGINEER else []
            own = tuple(path for path in changed if path not in self._evaluator.droppings)
            log.record(AgentEnded(ending.reason, ending.text, 0, own))

        work = {EXPLORER: self._explore, ENGINEER: self._mend, TESTER: self._test}[started.name]
        self._evaluator.check = replace(check, log=log)  # its runs, and the repair's tries, are this agent's
        try:
            end(await work())
        except asyncio.CancelledError:
            end(StopResult("interrupted", "Interrupted."))
            raise
        finally:
            self._evaluator.check = check

    async def _explore(self) -> StopResult:
        _, suspects = await self._repair.survey()
        ranked = sorted(suspects, key=lambda each: -each.score)
        places = list(dict.fromkeys(f"{each.function.name} in {each.function.path}" for each in ranked))
        reached = join_truncated(places, 4) or "no function that may be rewritten"
        return StopResult("done", f"The failing tests reach {reached}.")

    async def _mend(self) -> StopResult:
        if not await self._repair.mend_one():
            return StopResult("gave_up", "No rewrite made fewer tests fail.")
        self._evaluator.judgement = None
        return StopResult("done", f"Rewrote {self._repair.rewritten[-1]}.")

    async def _test(self) -> StopResult:
        judgement = await self._evaluator.evaluate()
        return StopResult("done", f"Verdict: {judgement.verdict}. {judgement.reason}")
