"""Changes to files, as unified diffs."""

from collections.abc import Callable, Iterable

from jumar.core.protocols.snapshots import Delta, FileChange, FileState
from jumar.util.diff import LEFT_OUT, unified_diff
from jumar.util.encoding import BYTE_ORDER_MARKS, decode

_MOST_CHARS = 100_000
_MOST_DIFFS = 500


def file_diff(path: str, before: bytes | None, after: bytes | None) -> str:
    """None stands for a file that does not exist."""
    marks = tuple(mark for mark, _ in BYTE_ORDER_MARKS)
    if any(data and b"\0" in data and not data.startswith(marks) for data in (before, after)):
        return "(binary file)\n"
    old, new = (None if data is None else decode(data) for data in (before, after))
    diff = "".join(f"{line}\n" for line in unified_diff(path, old, new))
    return diff if len(diff) <= _MOST_CHARS else f"{diff[:_MOST_CHARS]}\n{LEFT_OUT}\n"


def describe_changes(
    deltas: Iterable[Delta], content: Callable[[FileState | None], bytes | None]
) -> list[FileChange]:
    """Of files and links, with their diffs."""
    changes: list[FileChange] = []
    for delta in deltas:
        old, new = (
            None if state is None or state.is_folder else state for state in (delta.before, delta.after)
        )
        if old is None and new is None:
            continue
        if delta.hidden:
            diff = "(not shown: reading it is denied)\n"
        elif len(changes) >= _MOST_DIFFS:
            diff = "(not shown: too many files changed)\n"
        else:
            before, after = content(old), content(new)
            missing = (old and before is None) or (new and after is None)
            diff = (
                "(not shown: its content is not stored)\n"
                if missing
                else file_diff(delta.path, before, after)
            )
        if old and new and old.mode != new.mode:
            diff = f"old mode {old.mode:o}\nnew mode {new.mode:o}\n{diff}"
        changes.append(
            FileChange(delta.path, "modified" if old and new else "deleted" if old else "added", diff)
        )
    return changes
