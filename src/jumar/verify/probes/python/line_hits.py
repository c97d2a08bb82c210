"""Records which test reaches each marker that `evidence/statements.py` has put into the code."""

from __future__ import annotations

import contextlib
import json
import os
import sys


class LineHits:
    """Appends a line to a file the first time that a test reaches a marker."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._test = ("", "")
        self._seen: set[int] = set()
        self._calls = (os.open, os.write, os.close, json.dumps)  # tests patch these

    def follow(self, file: str, name: str) -> None:
        """Attribute the next hits to this test. Empty names stand for no test in particular."""
        self._test = (file, name)
        self._seen = set()

    def __call__(self, marker: int) -> None:
        if marker in self._seen:
            return
        self._seen.add(marker)
        open_file, write, close, dumps = self._calls
        with contextlib.suppress(OSError):
            descriptor = open_file(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
            write(descriptor, dumps([marker, *self._test]).encode() + b"\n")
            close(descriptor)


def install() -> None:
    if "JUMAR_LINE_HITS" in os.environ:
        vars(sys)["_jumar_hit"] = LineHits(os.environ["JUMAR_LINE_HITS"])
