"""Which processes are using a store, and since when. The kernel ends a lease when its process dies."""

import contextlib
import fcntl
import os
import time
from pathlib import Path


class Lease:
    def __init__(self, store: Path) -> None:
        while True:
            self.since = time.time_ns()
            self._path = store.with_name(f"{store.name}.{os.urandom(4).hex()}.{self.since}.live")
            self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            fcntl.flock(self._fd, fcntl.LOCK_EX)
            if os.fstat(self._fd).st_nlink:
                return
            os.close(self._fd)  # Swept as dead before we had locked it.

    def end(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
        os.close(self._fd)


def in_use_since(store: Path) -> int:
    """No live process needs what was last needed before this time."""
    now = time.time_ns()
    return min([now, *(since for name, since in live_leases(store.parent) if name == store.name)])


def live_leases(folder: Path) -> list[tuple[str, int]]:
    """Each as its store's name and its start. Those of dead processes are swept."""
    live = []
    for name in os.listdir(folder):
        parts = name.rsplit(".", 3)
        if len(parts) == 4 and parts[3] == "live" and parts[2].isdecimal():
            with contextlib.suppress(FileNotFoundError), open(folder / name, "r+b") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    live.append((parts[0], int(parts[2])))
                else:
                    (folder / name).unlink()
    return live
