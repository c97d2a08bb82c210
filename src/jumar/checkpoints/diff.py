"""Renders file changes as unified diffs."""

from collections.abc import Callable, Iterable

from jumar.core.protocols.snapshots import Delta, FileChange, FileState
from jumar.util.diff import DIFF_TRUNCATED, unified_diff
from jumar.util.encoding import BYTE_ORDER_MARKS, decode

_MAX_CHARS = 100_000
_MAX_DIFFS = 500


def file_diff(path: str, before: bytes | None, after: bytes | None) -> str:
    """Return one file's diff, truncated if long. None stands for a file that does not exist."""
    marks = tuple(mark for mark, _ in BYTE_ORDER_MARKS)
    if any(data and b"\0" in data and not data.startswith(marks) for data in (before, after)):
        return "(binary file)\n"
    old, new = (None if data is None else decode(data) for data in (before, after))
    diff = "".join(f"{line}\n" for line in unified_diff(path, old, new))
    return diff if len(diff) <= _MAX_CHARS else f"{diff[:_MAX_CHARS]}\n{DIFF_TRUNCATED}\n"


def describe_changes(
    deltas: Iterable[Delta], content: Callable[[FileState | None], bytes | None]
) -> list[FileChange]:
    """Return the changed files and symlinks with their diffs. Directories are skipped."""
    changes: list[FileChange] = []
    for delta in deltas:
        old = None if delta.before and delta.before.is_directory else delta.before
        new = None if delta.after and delta.after.is_directory else delta.after
        if old is None and new is None:
            continue
        if delta.hidden:
            diff = "(not shown: reading it is denied)\n"
        elif len(changes) >= _MAX_DIFFS:
            diff = "(not shown: too many files changed)\n"
        else:
            before, after = content(old), content(new)
            if (old and before is None) or (new and after is None):
                diff = "(not shown: its content is not stored)\n"
            else:
                diff = file_diff(delta.path, before, after)
        if old and new:
            if old.mode != new.mode:
                diff = f"old mode {old.mode:o}\nnew mode {new.mode:o}\n{diff}"
            changes.append(FileChange(delta.path, "modified", diff))
        else:
            changes.append(FileChange(delta.path, "deleted" if old else "added", diff))
    return changes
