"""The check's own cache of Python bytecode.

Python trusts a cached module whose source has the same size and mtime in seconds, so a quick edit or a
forged cache would make the check run other code. The check therefore never reads the project's
`__pycache__`. Its own cache keeps a project module only if the first run compiled it from the user's
untouched files, and only while its source stays the same.
"""

import json
import os
from pathlib import Path

from jumar.core.protocols.snapshots import Snapshot
from jumar.verify.untrusted_files import change_times


def prepare_bytecode(cache: Path, root: Path, files: Snapshot) -> dict[str, str]:
    """Remove what may be stale or forged, and return the variables under which Python uses the cache."""
    # These record when the first two runs began. They are beside the cache, where no sandbox can write.
    first_marker, second_marker = (cache.with_name(f"{cache.name}.{run}") for run in ("first", "second"))
    states = {path: files.get(path) for path in files.files() if path.endswith(".py")}
    digests = {path: state.digest for path, state in states.items() if state}
    if not first_marker.exists():
        start = _changed_at(cache)  # nothing has touched it since the session created it
        is_untouched = all(_changed_at(root / path) < start for path in digests)
        first_marker.write_text(json.dumps([start, digests if is_untouched else {}]))
    elif not second_marker.exists():
        second_marker.touch()
    session_start, first_digests = json.loads(first_marker.read_text())
    second_start = _changed_at(second_marker)

    mirror = cache / root.relative_to("/")
    for directory, subdirectories, names in os.walk(mirror):
        place = Path(directory).relative_to(mirror)
        subdirectories[:] = [name for name in subdirectories if str(place / name) not in files.left_out]
        for name in names:
            source, cached = str(place / f"{name.partition('.')[0]}.py"), Path(directory, name)
            is_same = source in digests and digests[source] == first_digests.get(source)
            if not is_same or _changed_at(cached) >= second_start:
                cached.unlink()
    return {
        "PYTHONPYCACHEPREFIX": str(cache),
        "PYTHONDONTWRITEBYTECODE": "",
        "JUMAR_CHECKED_FOLDER": str(root),
        "JUMAR_SESSION_START": str(session_start),
    }


def _changed_at(path: Path) -> int:
    """Return the file's ctime, which no program can set, or 0 if it does not exist."""
    return change_times(path.parent, [path.name]).get(path.name, 0)
