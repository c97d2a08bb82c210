"""Measures and formats the space that files take."""

import contextlib
import math
import os
import stat
import time
from pathlib import Path


def disk_usage(*paths: Path, deadline: float = math.inf) -> int:
    """Return the bytes that these files and directories take. Counting stops at a `monotonic` deadline."""
    total = 0
    pending = list(map(str, paths))
    while pending:
        path = pending.pop()
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            total += status.st_blocks * 512
            if stat.S_ISDIR(status.st_mode):
                pending += [os.path.join(path, name) for name in os.listdir(path)]
        if time.monotonic() > deadline:
            break
    return total


def database_usage(path: Path) -> int:
    """Return the bytes that an SQLite database takes, with its write-ahead log."""
    return disk_usage(path, Path(f"{path}-wal"))


def format_size(size: int) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 1024:.0f} KiB"
