"""What is finished, as rows that are printed once and left to the terminal's scrollback."""

from collections import deque
from collections.abc import Callable, Sequence

from jumar.core import events as ev
from jumar.core.gateway import NO_OUTPUT
from jumar.core.protocols.approval import Question
from jumar.core.types import progress
from jumar.frontends.shared.live_output import tally
from jumar.frontends.shared.wording import compaction, retry
from jumar.frontends.terminal.chat import USERS_COMMAND
from jumar.frontends.terminal.render.activity import Activity
from jumar.frontends.terminal.render.cards import call_row, closing_card, outcome, subject, todo_rows
from jumar.frontends.terminal.render.diffs import diff_rows
from jumar.frontends.terminal.render.markdown import Markdown
from jumar.frontends.terminal.render.rows import INDENT, Page, one_line, styled
from jumar.session.report import Report, report_last_turn
from jumar.tools.builtin import traits_of
from jumar.util.text import pluralize, shorten

_STYLES = {"dim": "faint", "red": "bad", "green": "good", "yellow": "warn", "cyan": "accent"}
_PROMPT_LINES, _THOUGHT_ROWS, _OUTPUT_LINES, _USERS_OUTPUT_LINES, _DIFF_ROWS = 12, 3, 3, 40, 24
_SENT_BACK = {
    "check": "The failures went back to the model.",
    "stuck": "The model was told that it repeats itself.",
    "todos": "The model was reminded of its open steps.",
    "cut": "The reply was cut at the output limit, and goes on.",
}
_CHECKS = {
    "baseline": "before the work",
    "final": "after the work",
    "rerun": "of the changed results, once more",
}


class Transcript:
    def __init__(self, page: Page, activity: Activity, write: Callable[[list[str]], None]) -> None:
        self._page, self._activity, self._write = page, activity, write
        self._markdown = Markdown(page)
        self._thought: list[str] = []
        self._streamed = False
        self._kind, self._blank = "", True
        self._folded: deque[Callable[[], list[str]]] = deque(maxlen=200)
        self._previewed = ""

    def add(self, kind: str, rows: list[str]) -> None:
        """A blank row parts blocks of different kinds. With no kind, a block stands alone."""
        if rows:
            self._write(
                [""] * ((not kind or kind != self._kind) and not self._blank and bool(rows[0])) + rows
            )
            self._kind, self._blank = kind, not rows[-1]

    def say(self, text: str, style: str = "") -> None:
        self.add("said", self._page.wrapped(styled((text, _STYLES.get(style, style)))))

    def prompt(self, text: str, note: str = "") -> None:
        def rows(words: str) -> list[str]:
            return self._page.wrapped(styled((words, "bold"), (note, "faint")), ("› ", "strong"))

        lines = text.strip().split("\n")
        start = shorten("\n".join(lines[:_PROMPT_LINES]), 2_000)
        if start == text.strip():
            self.add("", rows(start))
        else:
            self.add("", [*rows(start), self._fold(len(lines) - _PROMPT_LINES, lambda: rows(text))])

    def question(self, question: Question) -> None:
        """In full: nobody should approve what they could not see."""
        page = self._page
        if question.kind in ("plan", "review"):
            text = Markdown(page)
            rows = [*text.feed(question.subject), *text.finish()] if question.kind == "plan" else []
        else:
            bar = styled(INDENT, ("▌ ", "warn"))
            helper = self._activity.helper_of(question.call_id)
            rows = page.wrapped(styled((f"{helper} asks:", "faint")), bar, bar) if helper else []
            rows += page.wrapped(styled((question.subject, "bold")), bar, bar)
        self.add("", [*rows, *diff_rows(page, question.diff, names=question.kind == "review")])
        self._previewed = question.call_id if question.diff else ""

    def report(self, report: Report) -> None:
        self._end_reply()
        self.add("", todo_rows(self._page, self._activity.todos, 12))
        self.add("", closing_card(self._page, report))

    def unfold(self) -> bool:
        if found := bool(self._folded):
            self.add("", self._folded.pop()())
        return found

    def unfinished(self) -> list[str]:
        """For the live area, with the blank rows that part it from what is above and below."""
        rows = self._thought_rows("".join(self._thought[-600:])[-600:])[-_THOUGHT_ROWS:]
        rows = rows or self._markdown.unfinished()
        goes_on = bool(rows) and self._kind == "text" and not self._thought
        return [""] * (not self._blank and not goes_on) + rows + [""] * bool(rows)

    def replay(self, events: Sequence[ev.Event]) -> None:
        begun = 0
        for index, event in enumerate(events):
            begun = index if isinstance(event, ev.TurnStarted) else begun
            if isinstance(event, ev.TurnStarted | ev.TurnResumed) and event.prompt:
                self.prompt(event.prompt)
            self.hear(event)
            self._activity.hear(event)
            if isinstance(event, ev.TurnEnded) and event.reason != "paused":
                self.report(report_last_turn(events[begun : index + 1], ""))
        self._activity.rest()

    def hear(self, news: ev.Event | progress.Progress) -> None:
        """Before the activity hears of it."""
        match news:
            case progress.ThinkingDelta(text):
                self._thought.append(text)
            case progress.TextDelta(text):
                self._text(text)
            case progress.Retrying():
                told = retry(news, after_words=self._streamed)
                self._end_reply()
                self.say(told, "warn")
            case ev.ModelReplied(agent="", purpose="work" | "repair"):
                if not self._streamed:
                    self._text(news.message.text)
                self._end_reply()
            case ev.TurnEnded():
                self._end_reply()
            case ev.Steered(text=text, agent=""):
                self.prompt(text)
            case ev.AgentStarted():
                task = one_line(news.description or news.prompt)
                self.add(
                    "call", [call_row(self._page, ("→", "accent"), news.caller, news.agent, task, styled())]
                )
            case ev.ToolFinished():
                self._call(news)
            case ev.CheckRan(phase=phase, run=run) if phase in _CHECKS and not news.reused:
                mark = ("✗", "bad") if run.exit_code else ("✓", "good")
                row = call_row(self._page, mark, "", "Check", _CHECKS[phase], styled((tally(run), "faint")))
                self._folded.append(lambda: [row, *self._output(run.output.split("\n"), cut=False)])
                self.add("call", [row])
            case ev.RepairTried():
                mark = ("✓", "good") if news.kept else ("✗", "bad")
                reason = styled((one_line(news.reason), "faint"))
                self.add("call", [call_row(self._page, mark, "", "Repair", news.function, reason)])
            case ev.Reminded(kind=kind, agent="") if kind in _SENT_BACK:
                self.say(_SENT_BACK[kind], "faint")
            case ev.Compacted():
                self.say(compaction(news), "faint")
            case ev.Remembered(saved=saved):
                for fact in saved:
                    self.say(f"Remembered: {fact.text}", "faint")
            case ev.Notice(text=text):
                self.add("said", self._page.wrapped(styled((text, "warn")), ("! ", "warn")))

    def _text(self, text: str) -> None:
        self._end_thought()
        self._streamed = self._streamed or bool(text)
        self.add("text", self._markdown.feed(text))

    def _end_reply(self) -> None:
        self._end_thought()
        self.add("text", self._markdown.finish())
        self._streamed, self._kind = False, "" if self._kind == "text" else self._kind

    def _end_thought(self) -> None:
        if self._thought:
            thought, self._thought = "".join(self._thought), []
            rows = self._thought_rows(thought[:2_000])
            if len(rows) > _THOUGHT_ROWS + 1:
                rows[_THOUGHT_ROWS:] = [self._fold(0, lambda: self._thought_rows(thought))]
            self.add("", rows)

    def _thought_rows(self, thought: str) -> list[str]:
        return self._page.wrapped(styled((thought.strip(), "thought"))) if thought.strip() else []

    def _call(self, event: ev.ToolFinished) -> None:
        page, result = self._page, event.result
        call = self._activity.call(event.agent, result.call_id)
        if traits_of(call.name).kind in ("todo", "plan") and not result.is_error:
            return
        mark = ("✗", "bad") if result.is_error else ("✓", "good")
        row = call_row(
            page, mark, event.agent, call.name, subject(call, self._activity.root), outcome(call, event)
        )
        lines, diff = result.text.rstrip().split("\n"), event.details.get("diff")
        if lines[-1] == event.details.get("exit_note") or lines in ([NO_OUTPUT], [""]):
            lines.pop()

        def whole() -> list[str]:
            command = (
                page.wrapped(styled(str(call.arguments["command"])), "    $ ")
                if "command" in call.arguments
                else []
            )
            return [row, *command, *(diff_rows(page, diff) if diff else self._output(lines, cut=False))]

        if diff and call.id != self._previewed:
            body = diff_rows(page, diff)
            if len(body) > _DIFF_ROWS + 1:
                body[_DIFF_ROWS:] = [self._fold(len(body) - _DIFF_ROWS, whole)]
        elif result.is_error and "exit_code" not in event.details and len(result.text) < 400:
            body = self._output(lines, cut=False)
        elif result.is_error or (call.name == "Bash" and not event.agent):
            users = call.id == USERS_COMMAND
            most = _USERS_OUTPUT_LINES if users else _OUTPUT_LINES
            lines_shown = lines if users else list(filter(str.strip, lines))
            more = len(lines_shown) - most if len(lines_shown) > most + 1 else 0
            body = [self._fold(more, whole)] if more else []
            body += self._output(lines_shown[more:], cut=not users)
            self._folded += [] if more else [whole]
        else:
            body = []
            self._folded.append(whole)
        self.add("call", [row, *body, *[""] * bool(body)])

    def _output(self, lines: list[str], *, cut: bool) -> list[str]:
        if cut:
            return [self._page.row(INDENT * 2, (line, "faint")) for line in lines]
        return [row for line in lines for row in self._page.wrapped(styled((line, "faint")), INDENT * 2)]

    def _fold(self, lines: int, whole: Callable[[], list[str]]) -> str:
        self._folded.append(whole)
        more = pluralize(lines, "more line") if lines > 0 else "more"
        return self._page.row(INDENT * 2, (f"… {more} (Ctrl-O)", "faint"))
