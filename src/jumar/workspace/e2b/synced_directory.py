"""The local side of one synced directory: decides what is sent to the VM, and what is accepted from it."""

import errno
import os
import re
from collections.abc import Iterator
from enum import Enum
from pathlib import Path

from jumar.core.protocols.workspace import Workspace
from jumar.util.errors import ToolError
from jumar.workspace.e2b.guest.batches import DIRECTORY, FILE, GONE, LARGE, LINK, SyncChange
from jumar.workspace.e2b.guest.tree import SyncEntry, SyncTree, entry_of

# Equal to nothing real, so the next push replaces what the VM has.
_DISPUTED = SyncEntry("disputed")
# As a link (or, for git, a file), these would lead a program to configuration that nothing protects.
_CONFIGURATION_DIRS = (".git", ".jumar", ".claude")
_GIT_CONFIG = re.compile(r"(^|/)\.git/((modules|worktrees)/.+/)?config(\.worktree)?$")
_GIT_SECRETS = re.compile(
    rb"(?:(?<=http://)|(?<=https://))[^/\s]*@"  # here a token often stands as the user's name
    rb"|(?<=://)[^/\s:]*:[^/\s]*@"
    rb"|^[ \t]*(?:extraheader|helper|[\w-]*(?:pass|password|token|secret))[ \t]*=(?:.*\\\r?\n)*.*\n?",
    re.IGNORECASE | re.MULTILINE,
)


class SyncProblem(Enum):
    """Why a change from the VM was not applied. Each value is a message, which a list of paths follows."""

    REFUSED = "These may not be changed, so the change was undone in the VM"
    CONFLICT = "These were changed locally while the command ran, and the local version was kept"
    LEFT = "These stay in the VM only (too large, or in a directory that is not synced)"
    KEPT = "These directories stay, as they hold files that the VM never had or may not delete"
    FAILED = "These could not be written locally, and stay in the VM only"


class SyncedDirectory:
    """Lists the local changes to send, and applies the VM's changes under the workspace's policy."""

    def __init__(self, root: Path, policy: Workspace) -> None:
        self.root, self._policy = root, policy
        self.reset()

    def reset(self) -> None:
        self._tree = SyncTree(str(self.root))

    def outgoing(self) -> Iterator[SyncChange]:
        for change in self._tree.changes(lambda name: self._policy.can_read(self.root / name)):
            yield change._replace(data=_without_secrets(change))

    def apply(self, change: SyncChange) -> tuple[SyncProblem, str] | None:
        """Apply a change from the VM. Returns the problem and the path if it cannot be applied."""
        try:
            return self._apply(change._replace(mtime=0))
        except ToolError:
            self._dispute(change)
            return SyncProblem.REFUSED, change.name
        except (OSError, ValueError) as error:
            if getattr(error, "errno", None) in (errno.ENOTEMPTY, errno.EEXIST) and change.kind == GONE:
                self._dispute(change)
                return SyncProblem.KEPT, change.name
            return SyncProblem.FAILED, f"{change.name} ({getattr(error, 'strerror', None) or error})"

    def _apply(self, change: SyncChange) -> tuple[SyncProblem, str] | None:
        tree = self._tree
        name = change.name
        synced = tree.synced.get(name, SyncEntry(GONE))
        if change.kind == GONE and synced.kind in (GONE, LARGE):
            return None  # never sent
        self._check(change)
        parent = tree.synced.get(name.rpartition("/")[0]) if "/" in name else SyncEntry(DIRECTORY)
        if parent == _DISPUTED and change.kind != GONE:
            return self._conflict(change, beside=False)
        unsynced = parent != SyncEntry(DIRECTORY) or (change.kind == DIRECTORY and tree.is_generated(name))
        if change.kind == LARGE or (unsynced and change.kind != GONE):
            return SyncProblem.LEFT, name
        local = tree.read(name)
        if _without_secrets(local) != local.data:
            raise ToolError("the VM's copy lacks the credentials")
        path = self.root / name
        # On some file systems `.GIT` opens `.git`.
        if local.kind != GONE and synced.kind == GONE and path.name not in os.listdir(path.parent):
            raise ToolError("another spelling, which the policy does not know")
        if entry_of(local) != entry_of(change):
            if entry_of(local) != synced or local.kind == LARGE:
                return self._conflict(change, beside=True)
            try:
                tree.write(change)
            except OSError as error:
                if change.kind == GONE or error.errno not in (errno.ENOTEMPTY, errno.ENOTDIR):
                    raise
                return self._conflict(change, beside=error.errno == errno.ENOTEMPTY)
        tree.mark_synced(name, entry_of(change))
        return None

    def _check(self, change: SyncChange) -> None:
        path = self.root / change.name
        if not self._policy.can_read(path):
            raise ToolError("hidden")
        self._policy.check_write(path)
        if change.kind in (FILE, LINK) and path.name.lower() in _CONFIGURATION_DIRS:
            raise ToolError("a way around the protection of what is inside")
        if change.kind == LINK:  # any target is fine: access is checked on the real path
            self._policy.check_write(path / "anything")

    def _conflict(self, change: SyncChange, *, beside: bool) -> tuple[SyncProblem, str]:
        """Keep the local version, and save the VM's under another name."""
        note = change.name
        if change.kind in (FILE, LINK):
            ending = f".from-vm-{os.urandom(3).hex()}"
            copy = change.name + ending
            try:
                if not beside:
                    raise ToolError("its directory is in dispute too")
                self._save_copy(change._replace(name=copy))
            except (OSError, ToolError):
                copy = change.name.replace("/", "_")[-60:] + ending
                self._save_copy(change._replace(name=copy))
            note += f" (the VM's version is in {copy})"
        self._dispute(change)
        return SyncProblem.CONFLICT, note

    def _save_copy(self, copy: SyncChange) -> None:
        self._check(copy)
        self._tree.write(copy)

    def _dispute(self, change: SyncChange) -> None:
        self._tree.mark_synced(change.name, SyncEntry(GONE) if change.kind == GONE else _DISPUTED)


def _without_secrets(change: SyncChange) -> bytes:
    return _GIT_SECRETS.sub(b"", change.data) if _GIT_CONFIG.search(change.name) else change.data
