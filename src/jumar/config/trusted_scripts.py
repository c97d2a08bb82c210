"""Records which versions of a workspace's scripts the user trusts, from one session to the next.

A file is trusted if it is as it was when last accepted, or if it has not been touched since the user last
passed `--trust`, or since before any agent could write it. This relies on ctime, which no program can set.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from jumar.config.project_records import project_key
from jumar.config.state_directory import make_private
from jumar.util.errors import UsageError

_OPENED, _TRUSTED = "opened", "trusted"


def note_writable(state: Path, directories: Iterable[Path]) -> None:
    """Record when an agent could first write to these directories. Call it before that happens."""
    for directory in directories:
        if _stamp_time(state, _OPENED, directory) is None:
            _write_stamp(state, _OPENED, directory)


def trust_scripts(state: Path, root: Path) -> None:
    """Trust the current version of every script that a session in `root` would run."""
    _write_stamp(state, _TRUSTED, root)


def is_untouched(state: Path, root: Path, name: str) -> bool:
    """Whether a file has not changed since an agent could first write it, or since the last `--trust`."""
    path = Path(re.sub(r"(?<=/package\.json) \(.*\)$", "", name))
    places = {*path.parents, *Path(os.path.realpath(path)).parents}
    stamps = [_stamp_time(state, _OPENED, place) for place in places]
    opened = [time for time in stamps if time is not None]
    if not opened:
        return True
    # A removal shows in the parent's ctime, and a link may be newer than what it leads to.
    steps = [path, *path.parents]
    try:
        times = [os.stat(next(filter(os.path.exists, steps))).st_ctime_ns]
        times += [os.lstat(step).st_ctime_ns for step in steps if os.path.islink(step)]
    except OSError:
        return False
    return max(times) <= max(min(opened), _stamp_time(state, _TRUSTED, root) or 0)


def _stamp_time(state: Path, what: str, directory: Path) -> int | None:
    try:
        return (state / "projects" / project_key(directory) / what).stat().st_mtime_ns
    except OSError:
        return None


def _write_stamp(state: Path, what: str, directory: Path) -> None:
    file = make_private(state, "projects", project_key(directory)) / what
    try:
        file.touch()
    except OSError as error:
        raise UsageError(
            f"Cannot save {file}: {error.strerror}. Make room there, or point JUMAR_HOME elsewhere."
        ) from None
