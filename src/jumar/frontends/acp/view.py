"""From a session's events to the editor's updates. The same view shows a live turn and replays a past one."""

import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from acp import schema

from jumar.core import events
from jumar.core.types import progress
from jumar.core.types.messages import Message, Thinking, ToolCall
from jumar.frontends.acp.calls import ReadFile, describe, outcome, text_block, text_content
from jumar.frontends.shared.live_output import check_title
from jumar.frontends.shared.wording import compaction, fenced, findings, retry
from jumar.session.report import report_last_turn
from jumar.util.text import printable

_CHECK_OUTPUT = 4_000


class View:
    def __init__(self, send: Callable[[Any], None], root: Path, read: ReadFile, *, notices: bool) -> None:
        """`notices` says that the editor shows notices apart from the conversation."""
        self._send, self._root, self._read, self._has_notices = send, root, read, notices
        self._open: dict[str, tuple[ToolCall, dict[str, Any]]] = {}
        self._streamed: set[type] = set()
        self._turn: list[events.Event] = []
        self._gap = ""
        """What must part the next message from the last, which editors would run together."""
        self._step = ("", -1)
        self._replaying = False

    def replay(self, branch: Sequence[events.Event]) -> None:
        self._replaying = True
        for event in branch:
            self.show(event)
        self._give_up_on_calls()
        self._replaying = False

    def recall(self, turn: Sequence[events.Event]) -> None:
        """The last turn, unseen, since the next prompt may go on with it."""
        self._turn = list(turn)

    def show(self, news: events.Event | progress.Progress) -> None:
        if isinstance(news, events.BaseEvent):
            self._turn = [] if isinstance(news, events.TurnStarted) else self._turn
            self._turn.append(news)
        match news:
            case progress.TextDelta(text):
                self._streamed.add(progress.TextDelta)
                self._say(text)
            case progress.ThinkingDelta(text):
                self._streamed.add(progress.ThinkingDelta)
                self._think(text)
            case progress.Retrying():
                self.notice(retry(news, after_words=bool(self._streamed)))
                self._streamed.clear()
            case progress.Working(unit="bytes") if news.total:
                if (step := (news.label, 4 * news.done // news.total)) != self._step:
                    self._step = step
                    self.notice(f"{news.label}: {news.done / 1e6:,.0f} of {news.total / 1e6:,.0f} MB", "info")
            case events.TurnStarted() | events.TurnResumed() | events.Steered() if not news.agent:
                self._prompted(news)
            case events.ModelReplied(purpose="work", message=message):
                if not news.agent:
                    self._replied(message)
                for call in message.calls:
                    self._announce(news.agent, call)
            case events.ModelReplied() if not news.agent:
                self._streamed.clear()
                self._gap = "\n\n"
            case events.ToolStarted(call_id=call_id, call=changed):
                if changed:
                    self._announce(news.agent, changed)
                if (key := _key(news.agent, call_id)) in self._open:
                    self.update(key, status="in_progress")
            case events.ToolFinished(result=result):
                if opened := self._open.pop(key := _key(news.agent, result.call_id), None):
                    self.update(key, **outcome(opened[0], news, self._root))
            case events.TodosChanged(todos=todos, agent=""):
                entries = [
                    schema.PlanEntry(content=t.content, priority="medium", status=t.status) for t in todos
                ]
                self._send(schema.AgentPlanUpdate(session_update="plan", entries=entries))
            case events.CheckRan(phase=phase, run=run) if phase != "candidate":
                self.begin(
                    f"check-{news.id}",
                    title=check_title(news),
                    kind="execute",
                    status="failed" if run.exit_code else "completed",
                    content=[text_content(fenced(run.output[-_CHECK_OUTPUT:]))],
                )
            case events.Compacted():
                self.notice(compaction(news), "info")
            case events.Remembered(saved=saved):
                for fact in saved:
                    self.notice(f"Remembered ({fact.scope}): {fact.text}", "info")
            case events.Notice(text=text):
                self.notice(text)
            case events.TurnEnded():
                self._ended()

    def open_call(self, call_id: str) -> tuple[str, dict[str, Any]] | None:
        """The editor's id for a call that has not ended, and what it was told of it."""
        found = ((key, fields) for key, (call, fields) in reversed(self._open.items()) if call.id == call_id)
        return next(found, None)

    def begin(self, key: str = "", **fields: Any) -> str:
        key, self._gap = key or f"jumar-{uuid.uuid4().hex}", ""
        self._send(schema.ToolCallStart(session_update="tool_call", tool_call_id=key, **fields))
        return key

    def update(self, key: str, **fields: Any) -> None:
        self._send(schema.ToolCallProgress(session_update="tool_call_update", tool_call_id=key, **fields))

    def notice(self, text: str, severity: str = "warning") -> None:
        if self._has_notices and not self._replaying:
            self._send(schema.SessionUpdateNotice(session_update="notice", severity=severity, title=text))
        else:
            self._apart("> " + printable(text).replace("\n", "\n> "))

    def _prompted(self, event: events.TurnStarted | events.TurnResumed | events.Steered) -> None:
        self._streamed.clear()
        text = event.text if isinstance(event, events.Steered) else event.prompt
        if self._replaying and text:  # live, the editor has shown it already
            images = event.images if isinstance(event, events.TurnStarted) else ()
            self._send(schema.UserMessageChunk(session_update="user_message_chunk", content=text_block(text)))
            for image in images:
                block = schema.ImageContentBlock(type="image", data=image.base64, mime_type=image.media_type)
                self._send(schema.UserMessageChunk(session_update="user_message_chunk", content=block))

    def _replied(self, message: Message) -> None:
        if progress.ThinkingDelta not in self._streamed:
            self._think("\n\n".join(part.text for part in message.parts if isinstance(part, Thinking)))
        if progress.TextDelta not in self._streamed:
            self._say(message.text)
        self._streamed.clear()
        self._gap = "\n\n"

    def _announce(self, agent: str, call: ToolCall) -> None:
        # The file as it is today says nothing of a past call.
        fields = describe(call, agent, self._root, (lambda _: None) if self._replaying else self._read)
        if (key := _key(agent, call.id)) in self._open:
            self.update(key, **fields)
        else:
            self.begin(key, status="pending", **fields)
        self._open[key] = (call, fields)

    def _ended(self) -> None:
        self._give_up_on_calls()
        report = report_last_turn(self._turn, "")
        if not report.answered:
            self._apart(report.text)
        if report.changes or report.before or (report.answered and not report.done):
            self._apart(fenced("\n".join(findings(report))))
        self._gap = ""

    def _give_up_on_calls(self) -> None:
        while self._open:
            self.update(self._open.popitem()[0], status="failed")

    def _apart(self, text: str) -> None:
        self._gap = "\n\n"
        self._say(text)
        self._gap = "\n\n"

    def _say(self, text: str) -> None:
        if text:
            content, self._gap = text_block(self._gap + text), ""
            self._send(schema.AgentMessageChunk(session_update="agent_message_chunk", content=content))

    def _think(self, text: str) -> None:
        if text:
            content = text_block(text)
            self._send(schema.AgentThoughtChunk(session_update="agent_thought_chunk", content=content))


def _key(agent: str, call_id: str) -> str:
    return f"{agent}/{call_id}" if agent else call_id
