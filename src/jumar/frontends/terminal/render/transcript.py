"""Draws finished output: rows that are printed once and left to the terminal's scrollback."""

from collections import deque
from collections.abc import Callable, Sequence

from jumar.context.skills.review_command import REVIEW_KIND
from jumar.core import events as ev
from jumar.core.gateway import NO_OUTPUT
from jumar.core.protocols.approval import Question
from jumar.core.types import progress
from jumar.frontends.shared.task_ends import TaskEnd, TaskEnds, call_failed
from jumar.frontends.shared.wording import describe_compaction, describe_retry, summarize_check_run
from jumar.frontends.terminal.chat_view import USER_COMMAND_ID
from jumar.frontends.terminal.render.activity import LiveActivity
from jumar.frontends.terminal.render.cards import call_row, closing_card, outcome, subject, todo_rows
from jumar.frontends.terminal.render.diffs import diff_rows
from jumar.frontends.terminal.render.markdown import MarkdownStream
from jumar.frontends.terminal.render.rows import INDENT, RowRenderer, one_line, styled
from jumar.session.report import Report, report_last_turn
from jumar.tools.builtin import traits_of
from jumar.util.text import pluralize, shorten

_STYLES = {"dim": "faint", "red": "bad", "green": "good", "yellow": "warn", "cyan": "accent"}
_PROMPT_LINES, _THOUGHT_ROWS, _OUTPUT_LINES, _USER_OUTPUT_LINES, _DIFF_ROWS = 12, 3, 3, 40, 24
_REMINDER_NOTES = {
    "check": "The failures were sent to the model.",
    "diagnostics": "The language server's new errors were sent to the model.",
    "stuck": "The model was told that it is repeating itself.",
    "todos": "The model was reminded of its unfinished to-do items.",
    "cut": "The reply hit the output limit, and will continue.",
}
_CHECKS = {"baseline": "before the work", "final": "after the work", "rerun": "rerun of the changed results"}
_SUCCESS = ("✓", "good")
_FAILURE = ("✗", "bad")
_STARTED = ("→", "accent")
_END_MARKS = {"completed": _SUCCESS, "failed": _FAILURE, "stopped": ("○", "warn"), "ended": ("○", "warn")}


class Transcript:
    """Prints prompts, replies, tool calls and reports, and remembers collapsed output for Ctrl-O."""

    def __init__(
        self, renderer: RowRenderer, activity: LiveActivity, write: Callable[[list[str]], None]
    ) -> None:
        self._renderer, self._activity, self._write = renderer, activity, write
        self._markdown = MarkdownStream(renderer)
        self._thought: list[str] = []
        self._streamed = False
        self._has_review = False
        self._kind, self._blank = "", True
        self._folded: deque[Callable[[], list[str]]] = deque(maxlen=200)
        self._previewed: set[str] = set()
        self._ends = TaskEnds()

    def add(self, kind: str, rows: list[str]) -> None:
        """Print a block. A blank row separates different kinds. A block with no kind always gets one."""
        if rows:
            needs_gap = (not kind or kind != self._kind) and not self._blank and rows[0]
            self._write(["", *rows] if needs_gap else rows)
            self._kind, self._blank = kind, not rows[-1]

    def print(self, text: str, style: str = "") -> None:
        self.add("message", self._renderer.wrapped(styled((text, _STYLES.get(style, style)))))

    def prompt(self, text: str, note: str = "") -> None:
        def rows(words: str) -> list[str]:
            return self._renderer.wrapped(styled((words, "bold"), (note, "faint")), ("› ", "strong"))

        lines = text.strip().split("\n")
        start = shorten("\n".join(lines[:_PROMPT_LINES]), 2_000)
        if start == text.strip():
            self.add("", rows(start))
        else:
            self.add("", [*rows(start), self._fold(len(lines) - _PROMPT_LINES, lambda: rows(text))])

    def question(self, question: Question) -> None:
        """Print a question in full, since nobody should approve what they cannot see."""
        renderer = self._renderer
        if question.kind in ("plan", "review"):
            text = MarkdownStream(renderer)
            rows = [*text.feed(question.subject), *text.finish()] if question.kind == "plan" else []
        else:
            bar = styled(INDENT, ("▌ ", "warn"))
            subagent = self._activity.calls.agent_of(question.call_id)
            rows = renderer.wrapped(styled((f"{subagent} asks:", "faint")), bar, bar) if subagent else []
            rows += renderer.wrapped(styled((question.subject, "bold")), bar, bar)
        self.add("", [*rows, *diff_rows(renderer, question.diff, names=question.kind == "review")])
        if question.diff:
            self._previewed.add(question.call_id)

    def report(self, report: Report) -> None:
        self._end_reply()
        self.add("", todo_rows(self._renderer, self._activity.todos, 12))
        self.add("", closing_card(self._renderer, report))

    def unfold(self) -> bool:
        """Print the latest collapsed output in full. Returns False if there is none."""
        if not self._folded:
            return False
        self.add("", self._folded.pop()())
        return True

    def unfinished(self) -> list[str]:
        """Draw the text still streaming, for the live area, with blank rows around it."""
        rows = self._thought_rows("".join(self._thought[-600:])[-600:])[-_THOUGHT_ROWS:]
        rows = rows or self._markdown.unfinished()
        continues_text = rows and self._kind == "text" and not self._thought
        gap = [] if self._blank or continues_text else [""]
        return [*gap, *rows, ""] if rows else gap

    def replay(self, events: Sequence[ev.Event]) -> None:
        turn_start = 0
        for index, event in enumerate(events):
            turn_start = index if isinstance(event, ev.TurnStarted) else turn_start
            if isinstance(event, ev.TurnStarted | ev.TurnResumed) and event.prompt:
                self.prompt(event.prompt)
            self.on_event(event)
            self._activity.on_event(event)
            if isinstance(event, ev.TurnEnded) and event.reason != "paused":
                self.report(report_last_turn(events[turn_start : index + 1], ""))
        self._activity.reset()

    def on_event(self, event: ev.Event | progress.Progress) -> None:
        """Print an event. Call it before `LiveActivity.on_event`, which forgets finished calls."""
        if end := self._ends.on_event(event):
            self._task_end(end, is_report=isinstance(event, ev.AgentEnded))
        match event:
            case progress.ThinkingDelta(text):
                self._thought.append(text)
            case progress.TextDelta(text):
                self._text(text)
            case progress.Retrying():
                message = describe_retry(event, after_partial_reply=self._streamed)
                self._end_reply()
                self.print(message, "warn")
            case ev.ModelReplied(agent="", purpose="work"):
                if not self._streamed:
                    self._text(event.message.text)
                self._end_reply()
            case ev.Reminded(kind=kind) if kind == REVIEW_KIND:
                self._has_review = True
            case ev.TurnEnded():
                if self._has_review:
                    self._has_review = False
                    self._text(event.text)
                self._end_reply()
            case ev.Steered(text=text, agent=""):
                self.prompt(text)
            case ev.AgentStarted():
                task = one_line(event.description or event.prompt)
                note = styled(("in the background" if event.background else "", "faint"))
                row = call_row(self._renderer, _STARTED, event.caller, event.agent, task, note)
                self.add("call", [row])
            case ev.ToolFinished():
                self._call(event)
            case ev.CheckRan(phase=phase, run=run) if phase in _CHECKS and not event.reused:
                summary = styled((summarize_check_run(run), "faint"))
                mark = _FAILURE if run.exit_code else _SUCCESS
                row = call_row(self._renderer, mark, "", "Check", _CHECKS[phase], summary)
                self._folded.append(lambda: [row, *self._output(run.output.split("\n"), cut=False)])
                self.add("call", [row])
            case ev.RepairTried():
                mark = _SUCCESS if event.kept else _FAILURE
                reason = styled((one_line(event.reason), "faint"))
                what = one_line(f"{event.function} {event.change}")
                self.add("call", [call_row(self._renderer, mark, "", "Repair", what, reason)])
            case ev.Reminded(kind=kind, agent="") if kind in _REMINDER_NOTES:
                self.print(_REMINDER_NOTES[kind], "faint")
            case ev.Compacted():
                self.print(describe_compaction(event), "faint")
            case ev.Remembered(saved=saved):
                for fact in saved:
                    self.print(f"Remembered: {fact.text}", "faint")
            case ev.Notice(text=text):
                self.add("message", self._renderer.wrapped(styled((text, "warn")), ("! ", "warn")))

    def _text(self, text: str) -> None:
        self._end_thought()
        self._streamed = self._streamed or bool(text)
        self.add("text", self._markdown.feed(text))

    def _end_reply(self) -> None:
        self._end_thought()
        self.add("text", self._markdown.finish())
        self._streamed = False
        if self._kind == "text":
            self._kind = ""

    def _end_thought(self) -> None:
        if self._thought:
            thought, self._thought = "".join(self._thought), []
            rows = self._thought_rows(thought[:2_000])
            if len(rows) > _THOUGHT_ROWS + 1:
                rows[_THOUGHT_ROWS:] = [self._fold(0, lambda: self._thought_rows(thought))]
            self.add("", rows)

    def _thought_rows(self, thought: str) -> list[str]:
        return self._renderer.wrapped(styled((thought.strip(), "thought"))) if thought.strip() else []

    def _task_end(self, end: TaskEnd, *, is_report: bool) -> None:
        """Print its row, with the start of a report or the end of a job's output."""
        style = "bad" if end.status == "failed" else "faint"
        mark = _END_MARKS[end.status]
        row = call_row(self._renderer, mark, "", end.name, end.title, styled((end.outcome, style)))
        lines = end.output.split("\n")
        shown = list(filter(str.strip, lines))

        def expanded() -> list[str]:
            return [row, *self._output(lines, cut=False)]

        body = self._output(shown[:_OUTPUT_LINES] if is_report else shown[-_OUTPUT_LINES:], cut=True)
        if len(shown) > _OUTPUT_LINES:
            body.insert(len(body) if is_report else 0, self._fold(len(shown) - _OUTPUT_LINES, expanded))
        else:
            self._folded.append(expanded)
        self.add("call", [row, *body, ""] if body else [row])

    def _call(self, event: ev.ToolFinished) -> None:
        renderer, result = self._renderer, event.result
        call = self._activity.call(event.agent, result.call_id)
        if traits_of(call.name).kind in ("todo", "plan") and not result.is_error:
            return
        was_previewed = call.id in self._previewed
        self._previewed.discard(call.id)
        failed = call_failed(event)
        if "parts" in event.details and not failed:  # each part has had its own row
            return
        is_quiet = event.agent in self._ends.subagents and not failed and "diff" not in event.details
        if is_quiet or (call.name == "Agent" and "subagent" in event.details):
            return
        mark = _STARTED if "job" in event.details else _SUCCESS
        if failed:
            mark = _FAILURE
        about = subject(call, self._activity.root)
        row = call_row(renderer, mark, event.agent, call.name, about, outcome(call, event))
        lines, diff = result.text.rstrip().split("\n"), event.details.get("diff")
        if lines[-1] == event.details.get("exit_note") or lines in ([NO_OUTPUT], [""]):
            lines.pop()

        def expanded() -> list[str]:
            rows = [row]
            if "command" in call.arguments:
                rows += renderer.wrapped(styled(str(call.arguments["command"])), "    $ ")
            return rows + (diff_rows(renderer, diff) if diff else self._output(lines, cut=False))

        only_started = "job" in event.details and "exit_code" not in event.details
        if diff and not was_previewed:
            body = diff_rows(renderer, diff)
            if len(body) > _DIFF_ROWS + 1:
                body[_DIFF_ROWS:] = [self._fold(len(body) - _DIFF_ROWS, expanded)]
        elif result.is_error and "exit_code" not in event.details and len(result.text) < 400:
            body = self._output(lines, cut=False)
        elif failed or (call.name == "Bash" and not event.agent and not only_started):
            by_user = call.id == USER_COMMAND_ID
            limit = _USER_OUTPUT_LINES if by_user else _OUTPUT_LINES
            lines_shown = lines if by_user else list(filter(str.strip, lines))
            more = len(lines_shown) - limit if len(lines_shown) > limit + 1 else 0
            body = [self._fold(more, expanded)] if more else []
            body += self._output(lines_shown[more:], cut=not by_user)
            if not more:
                self._folded.append(expanded)
        else:
            body = []
            self._folded.append(expanded)
        self.add("call", [row, *body, ""] if body else [row])

    def _output(self, lines: list[str], *, cut: bool) -> list[str]:
        if cut:
            return [self._renderer.row(INDENT * 2, (line, "faint")) for line in lines]
        return [row for line in lines for row in self._renderer.wrapped(styled((line, "faint")), INDENT * 2)]

    def _fold(self, lines: int, expanded: Callable[[], list[str]]) -> str:
        self._folded.append(expanded)
        more = pluralize(lines, "more line") if lines > 0 else "more"
        return self._renderer.row(INDENT * 2, (f"… {more} (Ctrl-O)", "faint"))
