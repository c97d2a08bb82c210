"""Whatever a model, a tool or a file says, the terminal gets it whole, as text, and within the window."""

import re
from itertools import pairwise

from hypothesis import example, given
from hypothesis import strategies as st
from rich.cells import cell_len

from jumar.core import events as ev
from jumar.core.protocols.approval import Question
from jumar.core.protocols.snapshots import FileChange
from jumar.core.types import progress
from jumar.core.types.checks import Judgement
from jumar.core.types.messages import Message, ToolCall, ToolResult, Usage
from jumar.core.types.todos import Todo
from jumar.frontends.terminal.render.activity import LiveActivity
from jumar.frontends.terminal.render.diffs import count_changes
from jumar.frontends.terminal.render.markdown import MarkdownStream
from jumar.frontends.terminal.render.rows import RowRenderer
from jumar.frontends.terminal.render.transcript import Transcript
from jumar.session.report import Report
from jumar.util.diff import unified_diff

MARKS = ["```", "```py\n", "~~~", "# ", "- ", "1. ", "> ", "|", "|---|", "\\|", "**", "_", "~~", "`", '"""']
LINKS = ["[", "](", ")", "[a](b)", "[/b]", "&#27;", "\\"]
SPACES = ["\n", "\n", "\n|", "\r\n", " ", " " * 12, "\t"]
WORDS = ["word", "long" * 12, "你好", "e\u0301", "👍🏽", "@@ -1 +1 @@", "--- ", "+"]
CODES = ["\x1b[2J", "\x1b[31m", "\x1b]0;t\x07", "\x9b", "\r", "\b", "\0", "\x0c", "\x85", "\u202e", "\ud800"]
pieces = st.lists(
    st.sampled_from([*MARKS, *LINKS, *SPACES, *WORDS, *CODES]) | st.text(max_size=2), max_size=40
)
texts = pieces.map("".join)
widths = st.sampled_from([30, 80])
OBEYED = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def page(columns, encoding="utf-8"):
    return RowRenderer({"NO_COLOR": "1"}, encoding, lambda: columns)


def as_text(rows, columns):
    """With no colours, the terminal's own codes are bold, dim, italic, underline, strike and their end."""
    bare = [re.sub(r"\x1b\[[0-49](;[0-49])*m", "", row) for row in rows]
    assert not OBEYED.search("".join(bare))
    assert all(cell_len(row) < columns for row in bare)
    return "\n".join(bare)


def drawn(parts, columns):
    markdown, rows = MarkdownStream(page(columns)), []
    for part in parts:
        rows += markdown.feed(part)
    as_text(markdown.unfinished(), columns)
    return [*rows, *markdown.finish()]


@given(texts, st.lists(st.integers(0, 200), max_size=12), widths)
def test_markdown_is_the_same_however_it_is_cut(text, cuts, columns):
    edges = [0, *sorted(cuts), None]
    rows = drawn([text], columns)
    assert drawn([text[start:end] for start, end in pairwise(edges)], columns) == rows
    as_text(rows, columns)


@given(st.lists(st.sampled_from([*MARKS, *LINKS, *SPACES, "Ж", "Ж", "好"]), max_size=40).map("".join), widths)
def test_markdown_loses_no_word(text, columns):
    """But for a fence's language, and an address, which is percent-encoded."""
    if "](" not in text and not re.search(r"(```|~~~).*[Ж好]", text):
        shown = as_text(drawn([text], columns), columns)
        assert [shown.count(letter) for letter in "Ж好"] == [text.count(letter) for letter in "Ж好"]


@given(texts, st.sampled_from(["Bash", "Edit", "Agent", None]), st.booleans(), widths)
@example("e\u0301", "Bash", False, 30)
@example("a\nb", None, True, 30)
def test_no_code_in_any_event_reaches_the_terminal(text, tool, flag, columns):
    paper, rows = page(columns, "utf-8" if flag else "latin-1"), []
    activity = LiveActivity(paper)
    transcript = Transcript(paper, activity, rows.extend)
    call = ToolCall("c", tool or text, {"command" if tool else text: text, "description": text})
    diff = "\n".join(unified_diff(text, "", text))
    for event in (
        ev.TurnStarted(text),
        progress.ThinkingDelta(text),
        progress.TextDelta(text),
        progress.Retrying(text, 1, 1),
        ev.ModelReplied(Message("assistant", (call,)), "tool_calls", Usage(), text, "work", 0),
        ev.ToolStarted("c"),
        ev.AgentStarted(text, text, "c", "", text, "", (), agent=text),
        ev.TodosChanged((Todo(text, "pending"),)),
        progress.CommandOutput("c", text),
        progress.Working(text),
        ev.ToolFinished(ToolResult("c", text, flag), {"diff": diff} if tool == "Edit" else {}),
        ev.Steered(text),
        ev.Notice(text),
    ):
        transcript.on_event(event)
        activity.on_event(event)
        if isinstance(event, progress.Working | progress.ThinkingDelta):
            rows += [*transcript.unfinished(), *activity.rows(0, "")]
    transcript.question(Question("tool" if flag else "review", text, text, diff=diff))
    changes = (FileChange(text, "added", text),)
    transcript.report(Report("model_error", text, Judgement("failed", text, flaky=(text,)), changes=changes))
    while transcript.unfold():
        pass
    as_text(rows, columns)


lines = st.lists(st.sampled_from(["a", "-- a", "++ b", "@@ -1 +1 @@", "", "\\ x", "\x0c"]), max_size=12)


@given(lines, lines, st.booleans())
def test_a_diff_is_counted_whatever_its_lines_look_like(before, after, ended):
    old, new = ("".join(f"{line}\n" for line in side) for side in (before, after))
    added, removed = count_changes("\n".join(unified_diff("f", old, new + "end" * (not ended))))
    assert added - removed == len(after) + (not ended) - len(before)
