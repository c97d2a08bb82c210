"""How a call, the to-do list and the end of a turn are drawn."""

import json
from collections.abc import Sequence

from rich.text import Text

from jumar.core.events import ToolFinished
from jumar.core.types.messages import ToolCall
from jumar.core.types.todos import Todo
from jumar.core.usage import dollars
from jumar.frontends.shared.live_output import headline, tally
from jumar.frontends.terminal.render.diffs import counts
from jumar.frontends.terminal.render.rows import INDENT, Page, Piece, one_line, styled
from jumar.session.report import NOTHING_CHANGED, Report
from jumar.tools.builtin import traits_of
from jumar.util.text import join_truncated, pluralize

_VERDICTS = {"verified": ("✓", "good"), "failed": ("✗", "bad"), "unverified": ("○", "warn")}
_ROLES = {"source": "Changed", "test": "Changed tests", "runner": "Changed set-up"}
_TODOS = {"completed": ("✓", "faint"), "in_progress": ("●", "accent"), "pending": ("○", "")}
_MOST_FILES = 12


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def subject(call: ToolCall, root: str) -> str:
    arguments, kind = call.arguments, traits_of(call.name).kind
    if kind == "subagent":
        what = arguments.get("description") or arguments.get("prompt", "")
        return one_line(f"{arguments.get('subagent_type', '')}: {what}").removeprefix(": ")
    if words := headline(call).partition(" ")[2]:
        return words.removeprefix(f"{root}/") if "file_path" in arguments else words
    known = kind == "plan" or not arguments
    return "" if known else one_line(json.dumps(arguments, ensure_ascii=False))


def call_row(page: Page, mark: Piece, agent: str, name: str, about: str, outcome: Text) -> str:
    """What it is about gives way first."""
    head = styled(INDENT * (2 if agent else 1), mark, " ", (agent and f"{agent} ", "faint"), (name, "bold"))
    middle, tail = styled(about and f" {about}"), styled(INDENT if outcome else "", outcome)
    middle.truncate(max(10, page.width - head.cell_len - tail.cell_len), overflow="ellipsis")
    return page.row(head, middle, tail)


def outcome(call: ToolCall, event: ToolFinished) -> Text:
    """Summarise a finished call: its diff's size, its exit code or its line count, and its duration."""
    details, result, notes = event.details, event.result, []
    if "diff" in details:
        return _size(details["diff"])
    if event.denied:
        notes.append("denied")
    elif details.get("exit_code"):
        notes.append(f"exit {details['exit_code']}")
    elif details.get("no_matches"):
        notes.append("none")
    elif traits_of(call.name).kind in ("read", "search", "fetch") and not result.is_error:
        notes.append("image" if result.images else pluralize(result.text.count("\n") + 1, "line"))
    if event.seconds >= 1:
        notes.append(duration(event.seconds))
    return styled((" · ".join(notes), "faint"))


def todo_rows(page: Page, todos: Sequence[Todo], most: int) -> list[str]:
    """Around the first step that is not done."""
    current = next((index for index, todo in enumerate(todos) if todo.status != "completed"), len(todos))
    start = max(0, min(current - 1, len(todos) - most))
    rows = []
    for todo in todos[start : start + most]:
        mark, style = _TODOS[todo.status]
        rows.append(page.row(INDENT, (f"{mark} {one_line(todo.content)}", style)))
    left_out = len(todos) - len(rows)
    return [*rows, page.row(INDENT * 2, (f"and {left_out} more", "faint"))] if left_out else rows


def closing_card(page: Page, report: Report) -> list[str]:
    judgement, rows = report.judgement, []
    if not report.answered:
        style = "warn" if report.reason in ("interrupted", "paused", "rejected", "stopped") else "bad"
        rows += page.wrapped(styled((report.text, style)))
    # A turn that broke off with nothing done has earned no green card from tests that passed already.
    if not (report.changes or (report.before and (report.answered or report.verdict != "verified"))):
        return rows
    if judgement == NOTHING_CHANGED:
        return rows
    mark, style = _VERDICTS[report.verdict]
    bar = styled(INDENT, ("▌ ", style))
    verdict = styled((f"{mark} {report.verdict.capitalize()}", style))
    verdict.stylize("bold")
    rows += [""] * bool(rows) + page.wrapped(styled(verdict, INDENT, judgement.reason), bar, bar)
    tests = " → ".join(tally(run) for run in (report.before, report.after) if run)
    facts = [
        ("Tests", tests + " before the work" * bool(tests and not report.after)),
        ("Fixed", join_truncated(judgement.fixed)),
        ("Newly failing", join_truncated(judgement.newly_failing)),
        ("Still failing", join_truncated(judgement.still_failing)),
        ("Flaky", join_truncated(judgement.flaky)),
        ("Denied", join_truncated([call.name for call in report.denied])),
    ]
    table = [(name, styled(text)) for name, text in facts if text]
    for role, title in _ROLES.items():
        changes = [change for change in report.changes if change.role == role]
        for index, change in enumerate(changes[:_MOST_FILES]):
            kind = "" if change.kind == "modified" else f"{INDENT}{change.kind}"
            table.append(
                ("" if index else title, styled(change.path, INDENT, _size(change.diff), (kind, "faint")))
            )
        if len(changes) > _MOST_FILES:
            table.append(("", styled((f"and {len(changes) - _MOST_FILES:,} more: see /diff", "faint"))))
    used = (pluralize(report.model_calls, "model call"), pluralize(report.usage.total, "token"))
    table.append(("Used", styled(" · ".join([*used, dollars(report.cost), duration(report.seconds)]))))
    return [*rows, *page.table(table, bar, "faint")]


def _size(diff: str) -> Text:
    added, removed = counts(diff)
    sizes = [styled((f"+{added}", "good"))] * bool(added) + [styled((f"−{removed}", "bad"))] * bool(removed)
    return Text(" ").join(sizes)
