"""A private temporary folder for each sandbox."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from pathlib import Path

_PREFIX = "jumar-scratch-"


class Scratch:
    """Locked while in use, so that a later run can tell and remove what a killed one left."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        self._lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        (self.path / "tmp").mkdir(mode=0o700)

    def remove(self) -> None:
        if self._lock >= 0:
            remove_tree(self.path)
            os.close(self._lock)
            self._lock = -1

    def sweep_abandoned(self) -> None:
        for path in self.path.parent.glob(_PREFIX + "*"):
            with contextlib.suppress(OSError):
                fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                try:
                    status = os.fstat(fd)
                    # A new folder may be one whose owner has not locked it yet.
                    if status.st_uid == os.getuid() and time.time() - status.st_mtime > 60:
                        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        remove_tree(path)
                finally:
                    os.close(fd)


def remove_tree(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():  # some tools leave read-only folders
        for _, names, _, folder in os.fwalk(path):
            for name in names:
                with contextlib.suppress(OSError, NotImplementedError, ValueError):
                    os.chmod(name, 0o700, dir_fd=folder, follow_symlinks=False)
        shutil.rmtree(path, ignore_errors=True)
