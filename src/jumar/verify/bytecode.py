"""The check's own cache of Python bytecode.

Python trusts a cached module whose source has the same size and second, so a quick edit, or a forged
cache, would have the check run other code. The check therefore never reads the project's `__pycache__`.
Of the project's modules, its own cache keeps only what a first run on the user's untouched files compiled,
and only while the source stays the same.
"""

import json
import os
from pathlib import Path

from jumar.core.protocols.snapshots import Snapshot


def prepare_bytecode(cache: Path, root: Path, files: Snapshot) -> dict[str, str]:
    """Remove what may be stale or forged, and return the variables under which Python uses the cache."""
    # Beside the cache, where no sandbox writes.
    first_note, second_note = (cache.with_name(f"{cache.name}.{run}") for run in ("first", "second"))
    states = {path: files.get(path) for path in files.files() if path.endswith(".py")}
    digests = {path: state.digest for path, state in states.items() if state}
    if not first_note.exists():
        start = _changed_at(cache)  # it is as the session made it
        is_untouched = all(_changed_at(root / path) < start for path in digests)
        first_note.write_text(json.dumps([start, digests if is_untouched else {}]))
    elif not second_note.exists():
        second_note.touch()
    session_start, first_digests = json.loads(first_note.read_text())
    second_start = _changed_at(second_note)

    mirror = cache / root.relative_to("/")
    for folder, inner, names in os.walk(mirror):
        place = Path(folder).relative_to(mirror)
        inner[:] = [name for name in inner if str(place / name) not in files.left_out]
        for name in names:
            source, cached = str(place / f"{name.partition('.')[0]}.py"), Path(folder, name)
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
    """The one time stamp that no program can set. 0 if there is no such file."""
    try:
        return path.lstat().st_ctime_ns
    except OSError:
        return 0
