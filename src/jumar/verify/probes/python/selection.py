"""The tests that a rerun is limited to, as `ecosystems/python/__init__.py` packs them."""

from __future__ import annotations

import base64
import json
import os
import zlib

_ID_START = 900  # longer ids were cut short when they were stored


class Selection:
    """The ids and files of the tests to rerun."""

    def __init__(self, packed: str) -> None:
        wanted = json.loads(zlib.decompress(base64.b64decode(packed)))
        self.root = os.path.realpath(wanted["root"])
        self.files = {os.path.realpath(os.path.join(self.root, file)): file for file in wanted["files"]}
        """Each file's name in the ids, by its real path."""
        self.has_repeats = bool(wanted["repeats"])
        self._ids = {name[:_ID_START] for name in wanted["ids"]}

    @classmethod
    def read(cls) -> Selection | None:
        packed = os.environ.get("JUMAR_SELECTED_TESTS")
        return cls(packed) if packed else None

    def __contains__(self, test_id: str) -> bool:
        return test_id[:_ID_START] in self._ids

    def leads_to_a_file(self, path: str) -> bool:
        """Whether this is a selected file, or a directory or package that holds one."""
        if os.path.basename(path) == "__init__.py":
            path = os.path.dirname(path)
        path = os.path.realpath(path)
        return path in self.files or any(file.startswith(path + os.sep) for file in self.files)
