"""What is drawn under the prompt: the status line, or the completions."""

from prompt_toolkit.buffer import CompletionState
from rich.text import Text

from jumar.core.usage import dollars
from jumar.frontends.terminal.render.activity import Activity
from jumar.frontends.terminal.render.cards import duration
from jumar.frontends.terminal.render.rows import INDENT, Page, one_line, styled
from jumar.session.controls import SessionInfo

MENU_ROWS = 6
_MODE_STYLES = {"sandboxed": "faint", "bypassPermissions": "bad"}


def status_row(
    page: Page, info: SessionInfo | None, activity: Activity, fullness: float, seconds: float
) -> str:
    if (started := activity.started) is None:
        return ""
    model = info.model.name if info else started.model
    mode = info.mode if info else started.mode
    confined, cost = started.sandbox != "none", activity.spent.cost
    # Each with its place in the order in which they give way in a narrow window.
    fields = [
        (4, model if page.width >= 100 else model.rpartition("/")[2], "faint"),
        (
            6,
            f"{mode} mode" if page.width >= 100 or mode in ("plan", "default") else mode,
            _MODE_STYLES.get(mode, "accent"),
        ),
        (1, started.sandbox, "faint") if confined else (5, "no sandbox", "warn"),
        (3, f"{fullness:.0%} context", "warn" if fullness > 0.8 else "faint"),
        (2, "cost unknown" if cost is None else dollars(cost), "faint"),
        (0, duration(seconds), "faint"),
    ]
    while True:
        text = styled((" · ", "rule")).join(styled((words, style)) for _, words, style in fields)
        if len(fields) == 1 or text.cell_len + len(INDENT) <= page.width:
            return page.row(INDENT, text)
        fields.remove(min(fields))


def menu_rows(page: Page, state: CompletionState) -> list[str]:
    at = state.complete_index or 0
    start = max(0, at - MENU_ROWS + 1)
    shown = state.completions[start : start + MENU_ROWS]
    names: list[Text] = [
        styled((one_line(one.display_text), "strong" if index == at else ""))
        for index, one in enumerate(shown, start)
    ]
    width = min(max((name.cell_len for name in names), default=0), page.width // 2)
    rows = []
    for name, one in zip(names, shown, strict=True):
        if about := one_line(one.display_meta_text):
            name.truncate(width, overflow="ellipsis", pad=True)
        rows.append(page.row(INDENT, name, (about and f"  {about}", "faint")))
    return rows
