"""The harness's side of one synced folder: what may leave it, and what from the VM may land in it."""

import errno
import os
import re
from collections.abc import Iterator
from enum import Enum
from pathlib import Path

from jumar.core.protocols.workspace import Workspace
from jumar.util.errors import ToolError
from jumar.workspace.e2b.guest.batches import FILE, FOLDER, GONE, LARGE, LINK, Change
from jumar.workspace.e2b.guest.tree import Entry, Tree, entry_of

# Equal to nothing real, so the next push replaces what the VM has.
_DISPUTED = Entry("disputed")
# As a link (or, for git, a file), these would lead a program to configuration that nothing protects.
_CONFIGURATION_FOLDERS = (".git", ".jumar", ".claude")
_GIT_CONFIG = re.compile(r"(^|/)\.git/((modules|worktrees)/.+/)?config(\.worktree)?$")
_GIT_SECRETS = re.compile(
    rb"(?:(?<=http://)|(?<=https://))[^/\s]*@"  # here a token often stands as the user's name
    rb"|(?<=://)[^/\s:]*:[^/\s]*@"
    rb"|^[ \t]*(?:extraheader|helper|[\w-]*(?:pass|password|token|secret))[ \t]*=(?:.*\\\r?\n)*.*\n?",
    re.IGNORECASE | re.MULTILINE,
)


class Outcome(Enum):
    """Why a change did not simply land. Each value is completed by a list of paths."""

    REFUSED = "These may not be changed, so the change was undone in the VM"
    CONFLICT = "These were changed locally while the command ran, and the local version stands"
    LEFT = "These stay in the VM only (too large, or in a folder that is not synced)"
    KEPT = "These folders stay, as they hold files that the VM never had or may not delete"
    FAILED = "These could not be written locally, and stay in the VM only"


class SyncedFolder:
    def __init__(self, root: Path, policy: Workspace) -> None:
        self.root, self._policy = root, policy
        self.start_over()

    def start_over(self) -> None:
        self._tree = Tree(str(self.root))

    def outgoing(self) -> Iterator[Change]:
        for change in self._tree.changes(lambda name: self._policy.can_read(self.root / name)):
            yield change._replace(data=_without_secrets(change))

    def land(self, change: Change) -> tuple[Outcome, str] | None:
        """Apply a change from the VM, or say why not."""
        try:
            return self._land(change._replace(mtime=0))
        except ToolError:
            self._dispute(change)
            return Outcome.REFUSED, change.name
        except (OSError, ValueError) as error:
            if getattr(error, "errno", None) in (errno.ENOTEMPTY, errno.EEXIST) and change.kind == GONE:
                self._dispute(change)
                return Outcome.KEPT, change.name
            return Outcome.FAILED, f"{change.name} ({getattr(error, 'strerror', None) or error})"

    def _land(self, change: Change) -> tuple[Outcome, str] | None:
        tree, name = self._tree, change.name
        agreed = tree.agreed.get(name, Entry(GONE))
        if change.kind == GONE and agreed.kind in (GONE, LARGE):
            return None  # never sent
        self._check(change)
        parent = tree.agreed.get(name.rpartition("/")[0]) if "/" in name else Entry(FOLDER)
        if parent == _DISPUTED and change.kind != GONE:
            return self._conflict(change, beside=False)
        unsynced = parent != Entry(FOLDER) or (change.kind == FOLDER and tree.is_generated(name))
        if change.kind == LARGE or (unsynced and change.kind != GONE):
            return Outcome.LEFT, name
        local = tree.read(name)
        if _without_secrets(local) != local.data:
            raise ToolError("the VM's copy lacks the credentials")
        if local.kind != GONE and agreed.kind == GONE and not _is_spelled_so(self.root / name):
            raise ToolError("another spelling, which the policy does not know")
        if entry_of(local) != entry_of(change):
            if entry_of(local) != agreed or local.kind == LARGE:
                return self._conflict(change, beside=True)
            try:
                tree.write(change)
            except OSError as error:
                if change.kind == GONE or error.errno not in (errno.ENOTEMPTY, errno.ENOTDIR):
                    raise
                return self._conflict(change, beside=error.errno == errno.ENOTEMPTY)
        tree.agree(name, entry_of(change))
        return None

    def _check(self, change: Change) -> None:
        path = self.root / change.name
        if not self._policy.can_read(path):
            raise ToolError("hidden")
        self._policy.check_write(path)
        if change.kind in (FILE, LINK) and path.name.lower() in _CONFIGURATION_FOLDERS:
            raise ToolError("a way around the protection of what is inside")
        if change.kind == LINK:  # it may lead anywhere: whoever follows it is judged by the real path
            self._policy.check_write(path / "anything")

    def _conflict(self, change: Change, *, beside: bool) -> tuple[Outcome, str]:
        note = change.name
        if change.kind in (FILE, LINK):
            ending = f".from-vm-{os.urandom(3).hex()}"
            copy = change.name + ending
            try:
                if not beside:
                    raise ToolError("its folder is in dispute too")
                self._keep(change._replace(name=copy))
            except (OSError, ToolError):
                copy = change.name.replace("/", "_")[-60:] + ending
                self._keep(change._replace(name=copy))
            note += f" (the VM's version is in {copy})"
        self._dispute(change)
        return Outcome.CONFLICT, note

    def _keep(self, copy: Change) -> None:
        self._check(copy)
        self._tree.write(copy)

    def _dispute(self, change: Change) -> None:
        self._tree.agree(change.name, Entry(GONE) if change.kind == GONE else _DISPUTED)


def _without_secrets(change: Change) -> bytes:
    return _GIT_SECRETS.sub(b"", change.data) if _GIT_CONFIG.search(change.name) else change.data


def _is_spelled_so(path: Path) -> bool:
    """Where case is ignored, `.GIT` opens `.git`."""
    return path.name in os.listdir(path.parent)
