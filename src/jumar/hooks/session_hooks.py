"""A session's hook events: what each passes to the user's hooks, and what follows from their replies."""

import contextlib
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from jumar.bootstrap.services import SessionServices
from jumar.core.budget import StopResult
from jumar.core.events import ApprovalAsked, Compacted, Event, Reminded, TurnEnded
from jumar.core.journal_queries import since_last_prompt
from jumar.core.types.progress import Progress
from jumar.hooks.dispatcher import HookDispatcher, HookedAgent
from jumar.hooks.replies import HookReply, contexts, objections
from jumar.util.text import printable, shorten

MAX_STOP_BLOCKS = 8
_MAX_ENV_FILE_BYTES = 64 * 1024
_CANNOT_END_THE_TURN = ("PreCompact", "PostCompact", "Notification", "SessionEnd")
_NOTE_KIND = "hook:"


class SessionHooks:
    """Fires a session's hook events.

    It outlives a reopening of the main agent, so that scripts are compared with how they were at the start.
    """

    def __init__(self, services: SessionServices) -> None:
        self._dispatcher = HookDispatcher(services, lambda name, text: self.add_note(self._main, name, text))
        self.has = self._dispatcher.has
        self.untrusted = self._dispatcher.untrusted
        self.stop_result: StopResult | None = None
        """Set from when a hook replies `continue: false` until the turn ends."""
        self.shell_preamble = ""
        """What SessionStart hooks wrote to CLAUDE_ENV_FILE."""
        self.end_reason = "other"
        """The reason that SessionEnd hooks get. A front end may set it."""
        self._attached: HookedAgent | None = None

    @property
    def _main(self) -> HookedAgent:
        assert self._attached
        return self._attached

    def attach(self, main: HookedAgent) -> None:
        """Name the main agent, each time that it is opened. It inherits the notes that were not yet sent."""
        if self._attached:
            main.notes += [note for note in self._attached.notes if note.kind.startswith(_NOTE_KIND)]
        else:
            main.log.listeners.append(self._on_event)
        self._attached = main

    async def fire(
        self, agent: HookedAgent, event: str, fields: Mapping[str, Any], env: Mapping[str, str] = {}
    ) -> list[HookReply]:
        replies = await self._dispatcher.fire(agent, event, fields, env)
        stop_reason = next((reply.stop_reason for reply in replies if reply.stop_reason), "")
        if stop_reason and event not in _CANNOT_END_THE_TURN:
            self.stop_result = self.stop_result or StopResult("stopped", stop_reason)
        return replies

    def add_note(self, agent: HookedAgent, event: str, text: str) -> None:
        """Send a hook's text with the agent's next request."""
        if text:
            agent.notes.append(_note(agent, event, text))

    async def on_session_start(self, source: str, agent: HookedAgent | None = None) -> None:
        agent = agent or self._main
        if source not in ("clear", "compact"):
            await self._dispatcher.ask_about_changed_scripts(agent.services.approvals)
        env_file = self._dispatcher.directory / "env.sh"
        env_file.write_bytes(b"")
        fields = {"source": source, "model": agent.services.models.main.info.name}
        await self._announce(agent, "SessionStart", fields, {"CLAUDE_ENV_FILE": str(env_file)})
        with contextlib.suppress(OSError), env_file.open("rb") as file:
            data = file.read(_MAX_ENV_FILE_BYTES + 1)
            text = data.decode(errors="replace").replace("\0", "")
            if len(data) > _MAX_ENV_FILE_BYTES:
                agent.warn(f"CLAUDE_ENV_FILE is over {_MAX_ENV_FILE_BYTES // 1024} KiB, and is ignored.")
            elif text not in self.shell_preamble:
                self.shell_preamble += f"{text}\n"

    async def on_cleared(self) -> None:
        await self._announce(self._main, "SessionEnd", {"reason": "clear"})
        self._main.notes[:] = [note for note in self._main.notes if not note.kind.startswith(_NOTE_KIND)]
        await self.on_session_start("clear")

    async def check_prompt(self, prompt: str) -> str:
        """Fire UserPromptSubmit. Returns why the prompt is blocked, or an empty string."""
        replies = await self.fire(self._main, "UserPromptSubmit", {"prompt": prompt})
        if self.stop_result:
            return self.stop_result.text
        if objection := objections(replies):
            return f"A hook blocked the prompt: {objection}"
        self.add_note(self._main, "UserPromptSubmit", contexts(replies))
        return ""

    async def on_subagent_start(self, subagent: HookedAgent) -> None:
        await self._announce(subagent, "SubagentStart", {})

    async def on_stop(self, agent: HookedAgent, answer: str, turn: Sequence[Event]) -> Reminded | None:
        """Fire Stop or SubagentStop, when an agent wants to finish. A reminder sends it back to work."""
        event = "SubagentStop" if agent.is_subagent else "Stop"
        if self.stop_result or not self.has(event):
            return None
        blocks = sum(
            isinstance(each, Reminded) and (each.kind, each.agent) == (_NOTE_KIND + event, agent.log.agent)
            for each in since_last_prompt(turn)
        )
        fields = {"stop_hook_active": blocks > 0, "last_assistant_message": answer.strip()}
        if agent.is_subagent:
            fields["agent_transcript_path"] = str(agent.services.storage.path)
        # What a formatter changes now is the agent's work. Not so for a subagent: a writer may run beside it.
        guard = agent.services.guard
        is_guarded = guard.may_have_changed and not agent.is_subagent
        if is_guarded:
            await guard.begin_agent_changes()
        replies = await self.fire(agent, event, fields)
        if is_guarded:
            await guard.enforce()
        feedback = "\n".join(filter(None, [objections(replies), contexts(replies)]))
        if feedback and blocks >= MAX_STOP_BLOCKS:
            agent.warn(f"The {event} hook has sent the agent back {blocks} times, and is overruled.")
            return None
        return _note(agent, event, feedback) if feedback and not self.stop_result else None

    async def may_compact(self, agent: HookedAgent, trigger: str, focus: str) -> bool:
        replies = await self.fire(agent, "PreCompact", {"trigger": trigger, "custom_instructions": focus})
        reason = objections(replies) or "\n".join(reply.stop_reason for reply in replies if reply.stop_reason)
        if reason:
            agent.warn(f"A hook blocked compaction: {_for_display(reason)}")
        return not reason

    async def on_compacted(self, agent: HookedAgent, trigger: str, event: Compacted) -> None:
        await self._announce(agent, "PostCompact", {"trigger": trigger, "compact_summary": event.summary})
        if not agent.is_subagent:
            await self.on_session_start("compact", agent)
        if trigger == "auto":  # the request is about to be sent
            agent.record_notes()

    def notify(self, kind: str, message: str) -> None:
        """Fire Notification without waiting. `kind` is `permission_prompt` or `idle_prompt`."""
        if self.has("Notification"):
            fields = {"message": message, "title": "jumar", "notification_type": kind}
            self._dispatcher.in_background(self._announce(self._main, "Notification", fields))

    async def aclose(self) -> None:
        try:
            await self._announce(self._main, "SessionEnd", {"reason": self.end_reason})
        finally:
            await self._dispatcher.aclose()
            shutil.rmtree(self._dispatcher.directory, ignore_errors=True)

    async def _announce(
        self, agent: HookedAgent, event: str, fields: Mapping[str, Any], env: Mapping[str, str] = {}
    ) -> None:
        """Fire an event that a hook cannot block."""
        replies = await self.fire(agent, event, fields, env)
        self.add_note(agent, event, contexts(replies))
        if objection := objections(replies):
            agent.warn(f"A {event} hook says: {_for_display(objection)}")

    def _on_event(self, event: Event | Progress) -> None:
        if isinstance(event, TurnEnded):
            self.stop_result = None
        elif isinstance(event, ApprovalAsked) and self._main.services.options.approver:
            subject = shorten(event.question.subject, 200)
            self.notify("permission_prompt", f"jumar needs your approval: {subject}")


def _note(agent: HookedAgent, event: str, text: str) -> Reminded:
    text = agent.services.outputs.truncate(text)
    return Reminded(_NOTE_KIND + event, f"From the user's {event} hook:\n{text}")


def _for_display(text: str) -> str:
    return printable(shorten(text, 2000))
