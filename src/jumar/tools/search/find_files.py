"""The process behind Glob. Prints each match and a NUL, newest first."""

import contextlib
import math
import os
import sys
import time

from jumar.tools.search.globs import compile_globs
from jumar.tools.search.walk import walk

OUT_OF_TIME = 3


def main(base: str, patterns: list[str], inherited: list[str] | None, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    matches = compile_globs(patterns).match
    depth = max(math.inf if "**" in pattern else pattern.count("/") + 1 for pattern in patterns)
    found, code = [], 0
    for path, entry in walk(base, inherited, depth):
        if time.monotonic() > deadline:
            code = OUT_OF_TIME
            break
        with contextlib.suppress(OSError):
            if matches(path) and entry.is_file():
                found.append((-entry.stat().st_mtime_ns, os.fsencode(entry.path)))
    sys.stdout.buffer.writelines(name + b"\0" for _, name in sorted(found))
    sys.exit(code)
