"""Renders file changes as unified diffs."""

from collections.abc import Callable, Iterable
from typing import Literal

from jumar.core.protocols.snapshots import Delta, FileChange, FileState
from jumar.util.diff import count_lines, truncate_diff, unified_diff
from jumar.util.encoding import BYTE_ORDER_MARKS, decode

MAX_FILE_CHARS = 2_000_000
MAX_TOTAL_CHARS = 10_000_000
_MARKS = tuple(mark for mark, _ in BYTE_ORDER_MARKS)

ReadContent = Callable[[FileState | None], bytes | None]


def describe_changes(deltas: Iterable[Delta], content: ReadContent) -> list[FileChange]:
    """Return the changed files and symlinks with their diffs. Directories are skipped.

    A diff past the limits is truncated, but its lines are all counted.
    """
    changes: list[FileChange] = []
    chars_left = MAX_TOTAL_CHARS
    for delta in deltas:
        if not delta.is_directory:
            change = _describe(delta, content, min(MAX_FILE_CHARS, chars_left))
            chars_left = max(0, chars_left - len(change.diff))
            changes.append(change)
    return changes


def _describe(delta: Delta, content: ReadContent, max_chars: int) -> FileChange:
    old = None if delta.before and delta.before.is_directory else delta.before
    new = None if delta.after and delta.after.is_directory else delta.after
    added = removed = None
    truncated = False
    before, after = (None, None) if delta.hidden else (content(old), content(new))
    if delta.hidden:
        diff = "(not shown: reading it is denied)\n"
    elif (old and before is None) or (new and after is None):
        diff = "(not shown: its content is not stored)\n"
    elif _is_binary(before) or _is_binary(after):
        diff = "(binary file)\n"
    else:
        old_text, new_text = (None if data is None else decode(data) for data in (before, after))
        lines = unified_diff(delta.path, old_text, new_text)
        added, removed = count_lines(lines)
        diff = "".join(f"{line}\n" for line in lines)
        truncated = len(diff) > max_chars
        diff = truncate_diff(diff, max_chars)
    if old and new and old.mode != new.mode:
        diff = f"old mode {old.mode:o}\nnew mode {new.mode:o}\n{diff}"
    kind: Literal["added", "modified", "deleted"] = "deleted" if old else "added"
    if old and new:
        kind = "modified"
    return FileChange(delta.path, kind, diff, added=added, removed=removed, truncated=truncated)


def _is_binary(data: bytes | None) -> bool:
    return data is not None and b"\0" in data and not data.startswith(_MARKS)
