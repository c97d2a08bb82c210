"""Prints a turn as it happens, as plain lines: thinking, tool calls and results."""

from jumar.context.skills.review_command import REVIEW_KIND
from jumar.core import events
from jumar.core.conversation import OVERVIEW_KINDS
from jumar.core.types import progress
from jumar.core.types.messages import ToolCall
from jumar.core.types.todos import format_checklist
from jumar.frontends.shared import wording
from jumar.frontends.shared.call_tracker import CallTracker
from jumar.frontends.shared.console import Console
from jumar.frontends.shared.task_ends import TaskEnds, call_failed
from jumar.tools.builtin import traits_of
from jumar.util.text import pluralize, shorten

_RESULT_LINES = 4
_BAR_WIDTH = 24


class LiveView:
    """A session listener that prints each event to a console."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._calls = CallTracker()
        self._ends = TaskEnds()
        self._announced = ("", "")
        self._streaming: type | None = None
        self._step = ("", -1)
        self._has_review = False
        self.in_turn = False

    def show(self, event: events.Event | progress.Progress) -> None:
        console = self._console
        finished_call = self._calls.on_event(event)
        if end := self._ends.on_event(event):
            failed = end.status == "failed"
            console.line(f"* {end}", "red" if failed else "cyan")
            self._announced = ("", "")
            if end.output:
                self._print_result(end.output, failed=failed)
        match event:
            case progress.TextDelta(text) | progress.ThinkingDelta(text):
                if self._streaming is not type(event):
                    self._streaming = type(event)
                    console.end_line()
                console.write(text, "dim" if isinstance(event, progress.ThinkingDelta) else "")
            case progress.Retrying():
                console.warn(wording.describe_retry(event))
            case progress.Working():
                self._print_progress(event)
            case events.SessionStarted():
                model = f"{event.model} ({event.model_reason})"
                console.line(f"model {model}, sandbox {event.sandbox}, mode {event.mode}", "dim")
                if event.check:
                    console.line(f"check {wording.check_with_source(event.check, event.check_source)}", "dim")
            case events.Reminded(kind=kind) if kind == REVIEW_KIND:
                self._has_review = True
            case events.TurnEnded(text=text) if self._has_review:
                self._has_review = self.in_turn = False
                console.line(text)
            case events.TurnStarted() | events.TurnResumed() | events.TurnEnded():
                self.in_turn = not isinstance(event, events.TurnEnded)
            case events.ModelReplied():
                console.end_line()
            case events.ToolStarted(agent=agent, call_id=call_id):
                call = self._calls.get(agent, call_id)
                # Reads run in parallel and end at once, so each gets its heading with its result.
                if call is None or traits_of(call.name).kind not in ("read", "search"):
                    self._announce(agent, call_id, call)
            case events.TodosChanged(todos=todos):
                console.line(format_checklist(todos), "cyan")
            case events.AgentStarted():
                console.line(self._fit(f"[{event.agent}] {' '.join(event.prompt[:500].split())}"), "cyan")
            case events.Compacted():
                console.line(f"* {wording.describe_compaction(event)}", "dim")
            case events.Remembered(saved=saved):
                for fact in saved:
                    console.line(f"* Remembered ({fact.scope}): {fact.text}", "cyan")
            case events.ToolFinished() if "parts" in event.details and not call_failed(event):
                pass  # each part has been printed as a call of its own
            case events.ToolFinished(agent=agent, result=result):
                # Parallel calls finish in any order, so a result may need its heading again.
                self._announce(agent, result.call_id, finished_call)
                self._print_result(result.text, failed=call_failed(event))
            case events.CheckRan(phase=phase) if phase != "candidate":
                console.line(f"* {wording.check_title(event)}", "cyan")
            case events.RepairTried():
                outcome, style = ("Kept", "green") if event.kept else ("Rejected", "yellow")
                console.line(
                    f"* {outcome} {event.change or 'a rewrite'} in {event.function}: {event.reason}", style
                )
            case events.Reminded(kind=kind, text=text, pin=pin) if kind not in ("tasks", *OVERVIEW_KINDS):
                what = pin.replace(":", " ", 1) if pin else " ".join(text[:400].split())
                console.line(self._fit(f"* To the model: {what or kind}"), "dim")
            case events.Notice(text=text):
                console.warn(text)

    def _announce(self, agent: str, call_id: str, call: ToolCall | None) -> None:
        if self._announced != (agent, call_id):
            self._announced = (agent, call_id)
            prefix = f"[{agent}] " if agent else ""
            title = wording.summarize_call(call) if call else "(a call that the last run left open)"
            self._console.line(self._fit(f"{prefix}> {title}"), "bold")

    def _print_result(self, text: str, *, failed: bool) -> None:
        lines = text.rstrip().split("\n")
        if len(lines) > _RESULT_LINES + 1:
            half = _RESULT_LINES // 2
            lines[half:-half] = [f"... {pluralize(len(lines) - _RESULT_LINES, 'more line')}"]
        for line in lines:
            self._console.line(self._fit("  " + line.expandtabs(4)), "red" if failed else "dim")

    def _print_progress(self, step: progress.Working) -> None:
        share = min(1.0, step.done / step.total) if step.total else 0.0
        text = step.label
        if step.total:
            text += f" [{'#' * round(share * _BAR_WIDTH):<{_BAR_WIDTH}}] {share:.0%}"
        if step.unit == "bytes":
            text += f" {step.done / 1e6:,.0f}" + (f"/{step.total / 1e6:,.0f} MB" if step.total else " MB")
        tenth = (step.label, int(share * 10))
        if self._console.is_terminal:
            self._console.status(text)
        elif tenth != self._step:  # without a terminal, print a line for every 10%
            self._step = tenth
            self._console.line(text, "dim")

    def _fit(self, line: str) -> str:
        return shorten(line, max(40, self._console.width))
