"""A session's hooks: what each event tells them, and what follows from their answers.

It is imported only when there are hooks, and outlasts a reopening of the main agent, so that the scripts
stay sealed as they were when the session began.
"""

import contextlib
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from jumar.agent.hooks.calls import CallHooks
from jumar.agent.hooks.dispatch import Dispatcher, said_by_hook
from jumar.agent.hooks.replies import Reply, contexts, objections
from jumar.agent.runner import AgentRunner
from jumar.core.budget import StopResult
from jumar.core.events import ApprovalAsked, Compacted, Event, Reminded, TurnEnded
from jumar.core.gateway import Interceptor
from jumar.core.journal_queries import since_last_prompt
from jumar.core.types.progress import Progress, WarningMessage
from jumar.util.text import printable, shorten

MOST_BLOCKS = 8
_LONGEST_PREAMBLE = 64 * 1024
_BESIDE_THE_TURN = ("PreCompact", "PostCompact", "Notification", "SessionEnd")


class Hooks:
    def __init__(self, main: AgentRunner) -> None:
        self._dispatcher = Dispatcher(main)
        self.has, self.untrusted = self._dispatcher.has, self._dispatcher.untrusted
        self.ending: StopResult | None = None
        """Once a hook has said `continue: false`, until the turn has ended."""
        self.preamble = ""
        """What SessionStart hooks wrote to CLAUDE_ENV_FILE."""
        self.end_reason = "other"
        """For SessionEnd. A front end that knows better sets it."""
        main.log.listeners.append(self._hear)

    @property
    def _main(self) -> AgentRunner:
        return self._dispatcher.main

    def attach(self, main: AgentRunner) -> None:
        if main is not self._main:
            main.notes += [note for note in self._main.notes if note.kind.startswith("hook:")]
        self._dispatcher.main, main.parts.hooks = main, self
        main.interceptors.insert(0, self.around_calls(main))

    def around_calls(self, member: AgentRunner) -> Interceptor:
        return CallHooks(self, member)

    async def fire(
        self, member: AgentRunner, event: str, fields: Mapping[str, Any], env: Mapping[str, str] = {}
    ) -> list[Reply]:
        replies = await self._dispatcher.fire(member, event, fields, env)
        if event not in _BESIDE_THE_TURN and (halt := next((r.halt for r in replies if r.halt), "")):
            self.ending = self.ending or StopResult("stopped", halt)
        return replies

    def tell(self, member: AgentRunner, event: str, text: str) -> None:
        if text:
            member.notes.append(said_by_hook(member, event, text))

    async def session_start(self, source: str, member: AgentRunner | None = None) -> None:
        member, file = member or self._main, self._dispatcher.folder / "env.sh"
        if source not in ("clear", "compact"):
            await self._dispatcher.vet()
        file.write_bytes(b"")
        fields = {"source": source, "model": member.parts.models.main.info.name}
        await self._announce(member, "SessionStart", fields, {"CLAUDE_ENV_FILE": str(file)})
        with contextlib.suppress(OSError), file.open("rb") as opened:
            if len(data := opened.read(_LONGEST_PREAMBLE + 1)) > _LONGEST_PREAMBLE:
                member.log.show(
                    WarningMessage(f"CLAUDE_ENV_FILE is over {_LONGEST_PREAMBLE >> 10} KiB, and is ignored.")
                )
            elif (text := data.decode(errors="replace").replace("\0", "")) not in self.preamble:
                self.preamble += f"{text}\n"

    async def cleared(self) -> None:
        await self._announce(self._main, "SessionEnd", {"reason": "clear"})
        self._main.notes[:] = [note for note in self._main.notes if not note.kind.startswith("hook:")]
        await self.session_start("clear")

    async def refuses(self, prompt: str) -> str:
        """Why the model may not hear it, if it may not."""
        replies = await self.fire(self._main, "UserPromptSubmit", {"prompt": prompt})
        if self.ending:
            return self.ending.text
        if objection := objections(replies):
            return f"A hook blocked the prompt: {objection}"
        self.tell(self._main, "UserPromptSubmit", contexts(replies))
        return ""

    async def subagent_start(self, helper: AgentRunner) -> None:
        await self._announce(helper, "SubagentStart", {})

    async def stop(self, member: AgentRunner, answer: str, turn: Sequence[Event]) -> Reminded | None:
        """The agent wants to finish. A reminder sends it back to work."""
        event, guard = "SubagentStop" if member.caller else "Stop", member.parts.guard
        if self.ending or not self.has(event):
            return None
        blocks = sum(
            isinstance(each, Reminded) and (each.kind, each.agent) == (f"hook:{event}", member.log.agent)
            for each in since_last_prompt(turn)
        )
        fields = {"stop_hook_active": blocks > 0, "last_assistant_message": answer.strip()}
        if member.caller:
            fields["agent_transcript_path"] = str(member.parts.record.path)
        # What a formatter changes now is the agent's work. Helpers that only read may run beside a writer.
        if watched := guard.may_have_changed and not member.caller:
            await guard.begin_work()
        replies = await self.fire(member, event, fields)
        if watched:
            await guard.enforce()
        said = "\n".join(filter(None, [objections(replies), contexts(replies)]))
        if said and blocks >= MOST_BLOCKS:
            member.log.show(
                WarningMessage(f"The {event} hook has sent the agent back {blocks} times, and is overruled.")
            )
        return (
            said_by_hook(member, event, said) if said and blocks < MOST_BLOCKS and not self.ending else None
        )

    async def may_compact(self, member: AgentRunner, trigger: str, focus: str) -> bool:
        replies = await self.fire(member, "PreCompact", {"trigger": trigger, "custom_instructions": focus})
        if why := objections(replies) or "\n".join(reply.halt for reply in replies if reply.halt):
            member.log.show(WarningMessage(f"A hook blocked compaction: {_shown(why)}"))
        return not why

    async def compacted(self, member: AgentRunner, trigger: str, event: Compacted) -> None:
        await self._announce(member, "PostCompact", {"trigger": trigger, "compact_summary": event.summary})
        if not member.caller:
            await self.session_start("compact", member)
        if trigger == "auto":  # the request is about to go
            member.hear_notes()

    def notify(self, kind: str, message: str) -> None:
        """It does not wait. `kind` is `permission_prompt` or `idle_prompt`."""
        if self.has("Notification"):
            fields = {"message": message, "title": "jumar", "notification_type": kind}
            self._dispatcher.in_background(self._announce(self._main, "Notification", fields))

    async def aclose(self) -> None:
        try:
            await self._announce(self._main, "SessionEnd", {"reason": self.end_reason})
        finally:
            await self._dispatcher.aclose()
            shutil.rmtree(self._dispatcher.folder, ignore_errors=True)

    async def _announce(
        self, member: AgentRunner, event: str, fields: Mapping[str, Any], env: Mapping[str, str] = {}
    ) -> None:
        """For an event that a hook cannot block."""
        replies = await self.fire(member, event, fields, env)
        self.tell(member, event, contexts(replies))
        if objection := objections(replies):
            member.log.show(WarningMessage(f"A {event} hook says: {_shown(objection)}"))

    def _hear(self, news: Event | Progress) -> None:
        if isinstance(news, TurnEnded):
            self.ending = None
        elif isinstance(news, ApprovalAsked) and self._main.parts.options.approver:
            self.notify(
                "permission_prompt", f"jumar needs your approval: {shorten(news.question.subject, 200)}"
            )


def _shown(text: str) -> str:
    return printable(shorten(text, 2000))
