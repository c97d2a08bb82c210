"""Records which versions of a workspace's scripts the user trusts, from one session to the next.

A file is trusted if it is as it was when last accepted, or if it has not been touched since the user last
passed `--trust`, or since before any agent could write it. This relies on ctime, which no program can set.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from jumar.config.project_records import ProjectRecord, project_key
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


class AcceptedFingerprints:
    """The accepted fingerprints of one command's files, by path."""

    def __init__(self, state: Path, root: Path, command: str) -> None:
        self._state, self._root, self._prefix = state, root, f"{command} "
        self._record = ProjectRecord(state, root, "scripts")

    def read(self) -> dict[str, str]:
        saved = next((line for line in self._record.read() if line.startswith(self._prefix)), None)
        try:
            return dict(json.loads(saved.removeprefix(self._prefix))) if saved else {}
        except (ValueError, TypeError):
            raise UsageError(f"{self._record.file} is damaged. Remove the file.") from None

    def save(self, fingerprints: Mapping[str, str]) -> None:
        def lines() -> list[str]:
            others = [line for line in self._record.read() if not line.startswith(self._prefix)]
            return [*others, self._prefix + json.dumps(fingerprints)]

        self._record.update(lines)

    def is_untouched(self, name: str) -> bool:
        """Whether a file has not changed since an agent could first write it, or since the last `--trust`."""
        path = Path(re.sub(r"(?<=/package\.json) \(.*\)$", "", name))
        places = {*path.parents, *Path(os.path.realpath(path)).parents}
        stamps = [_stamp_time(self._state, _OPENED, place) for place in places]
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
        return max(times) <= max(min(opened), _stamp_time(self._state, _TRUSTED, self._root) or 0)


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
