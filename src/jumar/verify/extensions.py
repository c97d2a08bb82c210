"""Compiled extensions of Python and Node projects. Their checks seldom build them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from jumar.util.text import join_truncated
from jumar.verify.file_times import change_times

_BUILT = re.compile(r".*\.(?:(?:cpython|pypy)[\w-]+\.so|abi3\.so|node)")
_SOURCE = re.compile(r"(?!(?:examples?|docs?|benchmarks?|tools)/).*\.(?:c|cc|cpp|cxx|h|hpp|pyx|pxd|pxi|rs)")


def unbuilt_sources(root: Path, changed: Iterable[str], files: Iterable[str]) -> list[str]:
    """The changed sources that are newer than every built extension. Empty if the project has none."""
    sources = change_times(root, filter(_SOURCE.fullmatch, changed))
    built = change_times(root, filter(_BUILT.fullmatch, files)) if sources else {}
    if not built:
        return []
    last_build = max(built.values())
    return [path for path, changed_at in sources.items() if changed_at > last_build]


def describe_unbuilt(paths: Sequence[str]) -> str:
    return (
        f"The check ran a compiled extension that was built before {join_truncated(list(paths), 3)} changed. "
        "Build it again in place, as with `python setup.py build_ext --inplace`."
    )
