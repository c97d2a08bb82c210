"""Shows a turn as it happens: thoughts, calls and results."""

from jumar.core import events
from jumar.core.types import progress
from jumar.core.types.checks import CheckRun
from jumar.core.types.messages import ToolCall
from jumar.core.types.todos import as_checklist
from jumar.frontends.shared.console import Console
from jumar.util.text import pluralize, shorten

_RESULT_LINES = 4
_BAR = 24
_SUBJECTS = ("command", "file_path", "pattern", "url", "task_id", "skill", "subagent_type", "text")


def tally(run: CheckRun) -> str:
    if run.timed_out:
        return "timed out"
    if run.report is None:
        return f"exit code {run.exit_code} (no per-test results)"
    counts = [(len(run.ids(status)), status) for status in ("failed", "passed", "skipped")]
    return ", ".join(f"{number} {status}" for number, status in counts if number) or "no tests ran"


def check_with_source(command: str, source: str) -> str:
    return f"{command} (from {source})" if source else command


def check_title(ran: events.CheckRan) -> str:
    name = "Rerun of the tests that changed" if ran.phase == "rerun" else f"{ran.phase.capitalize()} check"
    note = " (same files, so not run again)" if ran.reused else ""
    return f"{name}: {tally(ran.run)}{note}"


def headline(call: ToolCall) -> str:
    subject = next((str(call.arguments[name]) for name in _SUBJECTS if name in call.arguments), "")
    return f"{call.name} {' '.join(subject[:500].split())}".rstrip()


class LiveView:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._calls: dict[tuple[str, str], ToolCall] = {}
        self._announced = ("", "")
        self._streaming: type | None = None
        self._step = ("", -1)
        self.in_turn = False

    def show(self, news: events.Event | progress.Progress) -> None:
        console = self._console
        match news:
            case progress.TextDelta(text) | progress.ThinkingDelta(text):
                if self._streaming is not type(news):
                    self._streaming = type(news)
                    console.end_line()
                console.write(text, "dim" if isinstance(news, progress.ThinkingDelta) else "")
            case progress.Retrying():
                console.line(
                    f"! {news.reason.rstrip('.')}. Retry {news.attempt} follows in {news.delay:.0f} s.",
                    "yellow",
                )
            case progress.Working():
                self._working(news)
            case events.SessionStarted():
                console.line(
                    f"model {news.model} ({news.model_reason}), sandbox {news.sandbox}, mode {news.mode}",
                    "dim",
                )
                if news.check:
                    console.line(f"check {check_with_source(news.check, news.check_source)}", "dim")
            case events.TurnStarted() | events.TurnResumed() | events.TurnEnded():
                self.in_turn = not isinstance(news, events.TurnEnded)
            case events.ModelReplied(message=message):
                console.end_line()
                self._calls |= {(news.agent, call.id): call for call in message.calls}
            case events.ToolStarted(call_id=call_id, call=call):
                self._calls |= {(news.agent, call_id): call} if call else {}
                self._announce(news.agent, call_id)
            case events.TodosChanged(todos=todos):
                console.line(as_checklist(todos), "cyan")
            case events.AgentStarted():
                console.line(self._fit(f"[{news.agent}] {' '.join(news.prompt[:500].split())}"), "cyan")
            case events.Compacted():
                console.line(
                    f"* Compacted the context ({news.step}): {news.before:,} to {news.after:,} tokens", "dim"
                )
            case events.Remembered(saved=saved):
                for fact in saved:
                    console.line(f"* Remembered ({fact.scope}): {fact.text}", "cyan")
            case events.ToolFinished():
                self._result(news)
            case events.CheckRan(phase=phase) if phase != "candidate":
                console.line(f"* {check_title(news)}", "cyan")
            case events.RepairTried():
                outcome, style = ("Kept", "green") if news.kept else ("Rejected", "yellow")
                console.line(f"* {outcome} this {news.function}: {news.reason}", style)
            case events.Reminded(kind=kind, text=text, pin=pin):
                what = pin.replace(":", " ", 1) if pin else " ".join(text[:400].split())
                console.line(self._fit(f"* To the model: {what or kind}"), "dim")
            case events.Notice(text=text):
                console.line(f"! {text}", "yellow")

    def _announce(self, agent: str, call_id: str) -> None:
        if self._announced != (agent, call_id):
            self._announced = (agent, call_id)
            call = self._calls.get(self._announced) or ToolCall(
                call_id, "(a call that the last run left open)", {}
            )
            self._console.line(self._fit(f"{f'[{agent}] ' if agent else ''}> {headline(call)}"), "bold")

    def _result(self, event: events.ToolFinished) -> None:
        # Calls that run together finish in any order, so a result may need its heading again.
        self._announce(event.agent, event.result.call_id)
        self._calls.pop(self._announced, None)
        lines = event.result.text.rstrip().split("\n")
        if len(lines) > _RESULT_LINES + 1:
            half = _RESULT_LINES // 2
            lines[half:-half] = [f"... {pluralize(len(lines) - _RESULT_LINES, 'more line')}"]
        for line in lines:
            self._console.line(
                self._fit("  " + line.expandtabs(4)), "red" if event.result.is_error else "dim"
            )

    def _working(self, step: progress.Working) -> None:
        share = min(1.0, step.done / step.total) if step.total else 0.0
        text = step.label
        if step.total:
            text += f" [{'#' * round(share * _BAR):<{_BAR}}] {share:.0%}"
        if step.unit == "bytes":
            text += f" {step.done / 1e6:,.0f}" + (f"/{step.total / 1e6:,.0f} MB" if step.total else " MB")
        if self._console.is_terminal:
            self._console.status(text)
        elif (tenth := (step.label, int(share * 10))) != self._step:
            self._step = tenth
            self._console.line(text, "dim")

    def _fit(self, line: str) -> str:
        return shorten(line, max(40, self._console.width))
