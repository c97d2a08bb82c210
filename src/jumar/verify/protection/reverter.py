"""Puts files back as they were, and keeps the versions that this replaces."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from jumar.core.protocols.snapshots import Snapshot, SnapshotService
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.large_output import OutputStore
from jumar.util.text import join_truncated


class FileReverter:
    """Restores files from a snapshot, and saves copies among the session's output."""

    def __init__(
        self, workspace: Workspace, snapshots: SnapshotService, outputs: OutputStore, emit: Emit
    ) -> None:
        self._workspace, self._snapshots, self._outputs, self._emit = workspace, snapshots, outputs, emit

    def restore(self, previous: Snapshot, paths: Iterable[str]) -> list[str]:
        """Restore files and their parent directories. Return the files that could not be restored."""
        files = set(paths)
        inside = [PurePosixPath(path) for path in files if path[0] != "/"]
        directories = {str(parent) for path in inside for parent in path.parents[:-1]}
        failed = self._snapshots.restore({path: previous.get(path) for path in files | directories})
        return sorted(files & failed.keys())

    def revert(self, previous: Snapshot, now: Snapshot, paths: list[str], message: str) -> str:
        """Restore files and warn the user, who may have been the one to change them. Return what was done."""
        saved = self.save_copies(now, paths)
        failed = self.restore(previous, paths)
        if restored := [path for path in paths if path not in failed]:
            message += f" Put back: {join_truncated(restored)}."
        if failed:
            message += f" Could NOT be put back: {join_truncated(failed)}."
        self._emit(WarningMessage(f"{message} The change may have been yours. {saved}".strip()))
        return message

    def save_copies(self, snapshot: Snapshot, paths: list[str]) -> str:
        """Copy files as the snapshot has them. Return a sentence that says where, if any was copied."""
        directory = self._outputs.new_path("displaced")
        workspace = self._workspace
        try:
            for path in paths:
                readable = workspace.can_read(workspace.root / path)  # the agent can read copies
                content = self._snapshots.content(snapshot.get(path)) if readable else None
                if content is not None:
                    copy = directory / path.lstrip("/")
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(content)
        except OSError as error:
            return f"Copies could not be saved: {error.strerror}."
        return f"Copies are in {directory}." if directory.exists() else ""
