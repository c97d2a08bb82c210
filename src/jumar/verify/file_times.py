"""When files last changed, by the one time stamp that no program can set."""

import contextlib
from collections.abc import Iterable
from pathlib import Path


def change_times(root: Path, paths: Iterable[str]) -> dict[str, int]:
    """Each path's ctime in nanoseconds. A path that cannot be read is left out."""
    times = {}
    for path in paths:
        with contextlib.suppress(OSError):
            times[path] = (root / path).lstat().st_ctime_ns
    return times
