"""The check's own cache of Python bytecode."""

import os
from pathlib import Path

from jumar.core.snapshots import Snapshot


def prepare_bytecode(cache: Path, root: Path, files: Snapshot) -> dict[str, str]:
    """The variables under which Python runs the project's source as it is now.

    Python trusts a cached module whose source has the same size and second, so a quick edit, or a
    forged cache, would have the check run other code. The cache is therefore ours, and is emptied
    of the project's modules each time.
    """
    mirror = cache / root.relative_to("/")
    for folder, inner, names in os.walk(mirror):
        inner[:] = [
            name for name in inner if os.path.relpath(f"{folder}/{name}", mirror) not in files.left_out
        ]
        for name in names:
            if name.endswith(".pyc"):
                os.unlink(f"{folder}/{name}")
    return {
        "PYTHONPYCACHEPREFIX": str(cache),
        "PYTHONDONTWRITEBYTECODE": "",
        "JUMAR_CHECKED_FOLDER": str(root),
    }
