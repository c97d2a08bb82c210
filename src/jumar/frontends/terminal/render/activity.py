"""What is going on now, as the events tell it: the calls that run, the to-do list and the totals."""

import time
from dataclasses import dataclass, field

from jumar.core import events as ev
from jumar.core.types import progress
from jumar.core.types.messages import ToolCall
from jumar.core.types.todos import Todo
from jumar.core.usage import Spent
from jumar.frontends.terminal.render.cards import call_row, duration, subject, todo_rows
from jumar.frontends.terminal.render.rows import INDENT, Page, styled
from jumar.util.text import pluralize

_TAIL_ROWS = 5
_TODO_ROWS = 5


@dataclass
class Running:
    call: ToolCall
    since: float = field(default_factory=time.monotonic)
    tail: str = ""
    helper: str = ""
    calls: int = 0


class Activity:
    def __init__(self, page: Page) -> None:
        self._page = page
        self.started: ev.SessionStarted | None = None
        self.spent = Spent()
        self.in_turn = False
        self.todos: tuple[Todo, ...] = ()
        self._calls: dict[tuple[str, str], ToolCall] = {}
        self._running: dict[tuple[str, str], Running] = {}
        self._label = ""

    @property
    def root(self) -> str:
        return self.started.workspace if self.started else ""

    def call(self, agent: str, call_id: str) -> ToolCall:
        return self._calls.get((agent, call_id)) or ToolCall(call_id, "A call from before", {})

    def helper_of(self, call_id: str) -> str:
        """The subagent that made an open call, if one did."""
        return next((agent for agent, id in reversed(self._calls) if id == call_id), "")

    def hear(self, news: ev.Event | progress.Progress) -> None:
        if not isinstance(news, progress.CommandOutput | ev.Notice | ev.FilesChanged | ev.TreeSeen):
            self._label = ""
        match news:
            case progress.Working():
                self._label = _working(news)
            case progress.Retrying():
                self._label = "Waiting to try again"
            case progress.ThinkingDelta():
                self._label = "Thinking"
            case progress.CommandOutput(call_id, tail):
                for running in self._running.values():
                    running.tail = tail if running.call.id == call_id else running.tail
            case ev.SessionStarted():
                self.started = news
            case ev.TurnStarted() | ev.TurnResumed():
                self.in_turn = True
                self.todos = () if isinstance(news, ev.TurnStarted) else self.todos
            case ev.TurnEnded():
                self.in_turn = False
            case ev.TodosChanged(agent=""):
                self.todos = news.todos
            case ev.ModelReplied():
                self.spent += Spent(1, news.usage, news.cost)
                self._calls |= {(news.agent, call.id): call for call in news.message.calls}
            case ev.AgentStarted() if parent := self._running.get((news.caller, news.call_id)):
                parent.helper = news.agent
            case ev.ToolStarted(agent=agent, call_id=call_id):
                self._calls[agent, call_id] = call = news.call or self.call(agent, call_id)
                self._running[agent, call_id] = Running(call)
                for running in self._running.values():
                    running.calls += bool(agent) and running.helper == agent
            case ev.ToolFinished():
                self._calls.pop((news.agent, news.result.call_id), None)
                self._running.pop((news.agent, news.result.call_id), None)

    def rest(self) -> None:
        self._running.clear()
        self.in_turn, self._label = False, ""

    def rows(self, seconds: float, otherwise: str) -> list[str]:
        page, rows = self._page, []
        for (agent, _), running in self._running.items():
            call, taken = running.call, time.monotonic() - running.since
            notes = [pluralize(running.calls, "call")] * bool(running.helper) + [duration(taken)] * (
                taken >= 1
            )
            about, note = subject(call, self.root), styled((" · ".join(notes), "faint"))
            rows.append(call_row(page, ("●", "accent"), agent, call.name, about, note))
            for line in list(filter(str.strip, running.tail.split("\n")))[-_TAIL_ROWS:]:
                rows.append(page.row(INDENT * 2, (line, "faint")))
        rows += [""] * bool(rows)
        if self.in_turn and self.todos:
            rows += [*todo_rows(page, self.todos, _TODO_ROWS), ""]
        frames = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏" if page.unicode else "|/-\\"
        spinner = (frames[int(seconds * 8) % len(frames)], "accent")
        hint = (f"  {duration(seconds)} · Esc to interrupt", "faint")
        return [*rows, page.row(spinner, " ", self._label or otherwise, hint)]


def _working(step: progress.Working) -> str:
    text = step.label + (f" {min(1.0, step.done / step.total):.0%}" if step.total else "")
    if step.unit == "bytes":
        text += f" ({step.done / 1e6:,.0f}" + (f" of {step.total / 1e6:,.0f} MB)" if step.total else " MB)")
    return text
