"""Bringing an attempt's changes into the user's workspace, as a turn's work that undo can take back."""

import stat
from collections.abc import Sequence

from jumar.bootstrap.services import SessionServices
from jumar.checkpoints.files.tracker import FileTracker
from jumar.checkpoints.merge import merge_text
from jumar.core.protocols.snapshots import Delta, FileState
from jumar.util.errors import ToolError


async def apply_changes(
    parts: SessionServices, deltas: Sequence[Delta], tracker: FileTracker
) -> dict[str, str]:
    """All of them or none. Returns the paths that stand in the way, with the reason."""
    guard, workspace = parts.guard, parts.site.workspace
    await guard.before_call()
    now = await guard.begin_work()
    plain: dict[str, FileState | None] = {}
    joined: dict[str, bytes] = {}
    refused = {}
    for delta in deltas:
        path, present = workspace.root / delta.path, now.get(delta.path)
        try:
            workspace.check_write(workspace.resolve(str(path.parent)) / path.name)
        except ToolError:
            refused[delta.path] = "it may not be written"
        if present == delta.after:
            continue
        if not tracker.has(delta.after):
            refused[delta.path] = "it is too large for a snapshot"
        elif present == delta.before:
            plain[delta.path] = delta.after
        elif (text := _joined(delta, present, tracker)) is not None:
            joined[delta.path] = text
        elif not (delta.is_of_a_folder and (present is None or present.is_folder)):
            refused[delta.path] = "it was changed meanwhile"
    if not refused:
        # A folder in which the user has put something new simply stays.
        files = {delta.path for delta in deltas if not delta.is_of_a_folder}
        refused = {path: why for path, why in guard.snapshots.restore(plain).items() if path in files}
        for name, text in joined.items():
            try:
                workspace.write(workspace.root / name, text)
            except (OSError, ToolError) as error:
                refused[name] = str(error)
        if refused:
            guard.snapshots.restore({path: now.get(path) for path in (*plain, *joined)})
    await guard.after_call()
    return refused


def _joined(delta: Delta, present: FileState | None, tracker: FileTracker) -> bytes | None:
    states = (delta.before, present, delta.after)
    texts = [tracker.content(state) for state in states if state and stat.S_ISREG(state.mode)]
    match texts:
        case [bytes(base), bytes(ours), bytes(theirs)] if delta.before and delta.after:
            return merge_text(base, ours, theirs) if delta.before.mode == delta.after.mode else None
    return None
