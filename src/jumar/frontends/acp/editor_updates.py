"""Converts a session's events to ACP session updates."""

import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from acp import schema

from jumar.core import events
from jumar.core.types import progress
from jumar.core.types.messages import Message, Thinking, ToolCall
from jumar.frontends.acp.content import image_block, text_block, text_content
from jumar.frontends.acp.tool_calls import ReadFile, describe_call, describe_result
from jumar.frontends.shared.wording import (
    check_title,
    code_block,
    describe_compaction,
    describe_retry,
    summarize_report,
)
from jumar.session.report import report_last_turn
from jumar.util.text import printable

_MAX_CHECK_OUTPUT = 4_000


class EditorUpdates:
    """Sends the editor an update for each event, whether live or replayed from the journal."""

    def __init__(self, send: Callable[[Any], None], root: Path, read: ReadFile, *, notices: bool) -> None:
        """`notices` says whether the editor can show notices outside the conversation."""
        self._send, self._root, self._read, self._has_notices = send, root, read, notices
        self._open_calls: dict[str, tuple[ToolCall, dict[str, Any]]] = {}
        self._streamed: set[type] = set()
        self._turn: list[events.Event] = []
        self._separator = ""
        """Sent before the next text, since editors would run two messages together."""
        self._download_step = ("", -1)
        self._replaying = False

    def replay(self, branch: Sequence[events.Event]) -> None:
        self._replaying = True
        for event in branch:
            self.show(event)
        self._fail_open_calls()
        self._replaying = False

    def load_last_turn(self, turn: Sequence[events.Event]) -> None:
        """Load the last turn without showing it, since the next prompt may continue it."""
        self._turn = list(turn)

    def show(self, event: events.Event | progress.Progress) -> None:
        if isinstance(event, events.BaseEvent):
            if isinstance(event, events.TurnStarted):
                self._turn = []
            self._turn.append(event)
        match event:
            case progress.TextDelta(text):
                self._streamed.add(progress.TextDelta)
                self._send_text(text)
            case progress.ThinkingDelta(text):
                self._streamed.add(progress.ThinkingDelta)
                self._send_thought(text)
            case progress.Retrying():
                self.notice(describe_retry(event, after_partial_reply=bool(self._streamed)))
                self._streamed.clear()
            case progress.Working(unit="bytes") if event.total:
                step = (event.label, 4 * event.done // event.total)  # one notice for each quarter
                if step != self._download_step:
                    self._download_step = step
                    amount = f"{event.done / 1e6:,.0f} of {event.total / 1e6:,.0f} MB"
                    self.notice(f"{event.label}: {amount}", "info")
            case events.TurnStarted() | events.TurnResumed() | events.Steered() if not event.agent:
                self._on_prompt(event)
            case events.ModelReplied(purpose="work", message=message):
                if not event.agent:
                    self._on_reply(message)
                for call in message.calls:
                    self._announce(event.agent, call)
            case events.ModelReplied() if not event.agent:
                self._streamed.clear()
                self._separator = "\n\n"
            case events.ToolStarted(call_id=call_id, call=changed):
                if changed:
                    self._announce(event.agent, changed)
                if (key := _key(event.agent, call_id)) in self._open_calls:
                    self.update_call(key, status="in_progress")
            case events.ToolFinished(result=result):
                key = _key(event.agent, result.call_id)
                if opened := self._open_calls.pop(key, None):
                    self.update_call(key, **describe_result(opened[0], event, self._root))
            case events.TodosChanged(todos=todos, agent=""):
                entries = [
                    schema.PlanEntry(content=t.content, priority="medium", status=t.status) for t in todos
                ]
                self._send(schema.AgentPlanUpdate(session_update="plan", entries=entries))
            case events.CheckRan(phase=phase, run=run) if phase != "candidate":
                self.start_call(
                    f"check-{event.id}",
                    title=check_title(event),
                    kind="execute",
                    status="failed" if run.exit_code else "completed",
                    content=[text_content(code_block(run.output[-_MAX_CHECK_OUTPUT:]))],
                )
            case events.Compacted():
                self.notice(describe_compaction(event), "info")
            case events.Remembered(saved=saved):
                for fact in saved:
                    self.notice(f"Remembered ({fact.scope}): {fact.text}", "info")
            case events.Notice(text=text):
                self.notice(text)
            case events.TurnEnded():
                self._on_turn_end()

    def find_open_call(self, call_id: str) -> tuple[str, dict[str, Any]] | None:
        """Return the editor's id for an unfinished call, and the fields that were sent for it."""
        for key, (call, fields) in reversed(self._open_calls.items()):
            if call.id == call_id:
                return key, fields
        return None

    def start_call(self, key: str = "", **fields: Any) -> str:
        key = key or f"jumar-{uuid.uuid4().hex}"
        self._separator = ""
        self._send(schema.ToolCallStart(session_update="tool_call", tool_call_id=key, **fields))
        return key

    def update_call(self, key: str, **fields: Any) -> None:
        self._send(schema.ToolCallProgress(session_update="tool_call_update", tool_call_id=key, **fields))

    def notice(self, text: str, severity: str = "warning") -> None:
        if self._has_notices and not self._replaying:
            self._send(schema.SessionUpdateNotice(session_update="notice", severity=severity, title=text))
        else:
            self._send_paragraph("> " + printable(text).replace("\n", "\n> "))

    def _on_prompt(self, event: events.TurnStarted | events.TurnResumed | events.Steered) -> None:
        self._streamed.clear()
        text = event.text if isinstance(event, events.Steered) else event.prompt
        if self._replaying and text:  # in a live turn, the editor has already shown it
            images = event.images if isinstance(event, events.TurnStarted) else ()
            blocks: list[Any] = [text_block(text), *map(image_block, images)]
            for block in blocks:
                self._send(schema.UserMessageChunk(session_update="user_message_chunk", content=block))

    def _on_reply(self, message: Message) -> None:
        if progress.ThinkingDelta not in self._streamed:
            self._send_thought("\n\n".join(part.text for part in message.parts if isinstance(part, Thinking)))
        if progress.TextDelta not in self._streamed:
            self._send_text(message.text)
        self._streamed.clear()
        self._separator = "\n\n"

    def _announce(self, agent: str, call: ToolCall) -> None:
        # A replayed call must not show the file's current content.
        fields = describe_call(call, agent, self._root, (lambda _: None) if self._replaying else self._read)
        if (key := _key(agent, call.id)) in self._open_calls:
            self.update_call(key, **fields)
        else:
            self.start_call(key, status="pending", **fields)
        self._open_calls[key] = (call, fields)

    def _on_turn_end(self) -> None:
        self._fail_open_calls()
        report = report_last_turn(self._turn, "")
        if not report.answered:
            self._send_paragraph(report.text)
        if report.changes or report.before or (report.answered and not report.done):
            self._send_paragraph(code_block("\n".join(summarize_report(report))))
        self._separator = ""

    def _fail_open_calls(self) -> None:
        while self._open_calls:
            self.update_call(self._open_calls.popitem()[0], status="failed")

    def _send_paragraph(self, text: str) -> None:
        self._separator = "\n\n"
        self._send_text(text)
        self._separator = "\n\n"

    def _send_text(self, text: str) -> None:
        if text:
            content = text_block(self._separator + text)
            self._separator = ""
            self._send(schema.AgentMessageChunk(session_update="agent_message_chunk", content=content))

    def _send_thought(self, text: str) -> None:
        if text:
            content = text_block(text)
            self._send(schema.AgentThoughtChunk(session_update="agent_thought_chunk", content=content))


def _key(agent: str, call_id: str) -> str:
    return f"{agent}/{call_id}" if agent else call_id
