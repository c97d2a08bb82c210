"""Which versions of a workspace's scripts the user stands behind, from one session to the next.

A file counts if it is as it was when last accepted, or if it has not been touched since the user last passed
`--trust`, or since before any agent could write it. No program can set the ctime that tells.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from jumar.config.home import make_private
from jumar.config.project_records import ProjectRecord, project_key
from jumar.util.errors import UsageError

_OPENED, _TRUSTED = "opened", "trusted"


def note_writable(state: Path, folders: Iterable[Path]) -> None:
    """Call it before an agent can write there. The first time is kept."""
    for folder in folders:
        if _time(state, _OPENED, folder) is None:
            _stamp(state, _OPENED, folder)


def trust_scripts(state: Path, root: Path) -> None:
    """For all that a session in `root` would run, as it is now."""
    _stamp(state, _TRUSTED, root)


class Vouched:
    """The accepted fingerprints of one command's files, by path."""

    def __init__(self, state: Path, root: Path, command: str) -> None:
        self._state, self._root, self._start = state, root, f"{command} "
        self._record = ProjectRecord(state, root, "scripts")

    def read(self) -> dict[str, str]:
        kept = next((line for line in self._record.read() if line.startswith(self._start)), None)
        try:
            return dict(json.loads(kept.removeprefix(self._start))) if kept else {}
        except (ValueError, TypeError):
            raise UsageError(f"{self._record.file} is damaged. Remove the file.") from None

    def save(self, prints: Mapping[str, str]) -> None:
        def lines() -> list[str]:
            others = [line for line in self._record.read() if not line.startswith(self._start)]
            return [*others, self._start + json.dumps(prints)]

        self._record.update(lines)

    def is_untouched(self, name: str) -> bool:
        path = Path(re.sub(r"(?<=/package\.json) \(.*\)$", "", name))
        places = {*path.parents, *Path(os.path.realpath(path)).parents}
        opened = [time for place in places if (time := _time(self._state, _OPENED, place)) is not None]
        if not opened:
            return True
        # A removal shows in the folder, and a link may be newer than what it leads to.
        steps = [path, *path.parents]
        try:
            times = [os.stat(next(filter(os.path.exists, steps))).st_ctime_ns]
            times += [os.lstat(step).st_ctime_ns for step in steps if os.path.islink(step)]
        except OSError:
            return False
        return max(times) <= max(min(opened), _time(self._state, _TRUSTED, self._root) or 0)


def _time(state: Path, what: str, folder: Path) -> int | None:
    try:
        return (state / "projects" / project_key(folder) / what).stat().st_mtime_ns
    except OSError:
        return None


def _stamp(state: Path, what: str, folder: Path) -> None:
    file = make_private(state, "projects", project_key(folder)) / what
    try:
        file.touch()
    except OSError as error:
        raise UsageError(
            f"Cannot save {file}: {error.strerror}. Make room there, or point JUMAR_HOME elsewhere."
        ) from None
