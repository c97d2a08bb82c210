"""What a person is told before and after an undo, a redo or a rewind."""

from collections.abc import Mapping

from jumar.core.protocols.snapshots import Delta
from jumar.storage.history import Rewind
from jumar.util.text import join_truncated, pluralize, shorten

Line = tuple[str, str]
"""A text and its style."""

_MOST_LISTED = 200


def describe_rewind(rewind: Rewind) -> list[Line]:
    files = rewind.files
    turn = f'"{shorten(" ".join(rewind.prompt.split()), 80)}"'
    what = turn if rewind.prompt and rewind.kind != "rewind" else f"to #{rewind.checkpoint}"
    lines = [(f"{rewind.kind.capitalize()} {what}:", "bold")]
    for delta in files.deltas[:_MOST_LISTED]:
        doubt = "  (changed while a job ran, or around a kill: it may be yours)" * (
            delta.path in files.unsure
        )
        lines.append((f"  {_verb(delta):<8}{delta.path}{'/' * delta.is_of_a_folder}{doubt}", ""))
    if len(files.deltas) > _MOST_LISTED:
        lines.append((f"  and {pluralize(len(files.deltas) - _MOST_LISTED, 'more path')}", ""))
    if not files.deltas:
        lines.append(("  No file changes.", ""))
    if rewind.conversation:
        where = {"undo": "goes back to before that turn", "redo": "is as it was before the last restore"}
        lines.append((f"  The conversation {where.get(rewind.kind, 'goes back to that step')}.", ""))
    for verb, events in (("forgets", rewind.withdrawn), ("regains", rewind.reinstated)):
        lines += [(f"  Memory {verb}: {fact.text}", "") for event in events for fact in event.saved]
    lines += [
        (f"Conflict, left alone: {path} was changed by someone else.", "yellow") for path in files.conflicts
    ]
    lines += [
        (f"Left alone: {path} is too large for snapshots, or no longer stored.", "yellow")
        for path in files.lost
    ]
    if files.left_out:
        lines.append((f"Not covered by snapshots: {join_truncated(files.left_out, 8)}.", "dim"))
    if rewind.moved_head:
        lines.append(
            (f"Git's HEAD has moved {rewind.moved_head} since that turn began. It stays there.", "yellow")
        )
    return lines


def describe_outcome(rewind: Rewind, failed: Mapping[str, str], redo: str) -> list[Line]:
    """`redo` is that command, as this front end spells it."""
    files = rewind.files
    restored = sum(not delta.is_of_a_folder and delta.path not in failed for delta in files.deltas)
    left = len({*failed, *files.conflicts, *files.lost})
    done = f"Restored {pluralize(restored, 'file')}" if restored or left else "Done, with no file changed"
    but = f", and left {pluralize(left, 'path')} alone" if left else ""
    hint = "" if rewind.kind == "redo" else f" {redo} takes this back."
    lines = [(f"Not restored: {path} ({reason})", "red") for path, reason in failed.items()]
    return [*lines, (f"{done}{but}.{hint}", "yellow" if left else "green")]


def _verb(delta: Delta) -> str:
    return "delete" if delta.after is None else "create" if delta.before is None else "restore"
