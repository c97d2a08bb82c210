"""Which files of a project are its tests, and which paths a session protects."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from jumar.core.errors import UsageError
from jumar.core.events import Event
from jumar.core.patterns import PathPatterns
from jumar.core.progress import Caveat, Show
from jumar.core.recollection import own_deltas
from jumar.verify.ecosystems import ECOSYSTEMS, SETUP_GLOBS, TEST_GLOBS

# What test runs and builds write into test folders, and must be able to write again.
_OUTPUTS = tuple(f"!*.{suffix}" for suffix in ("log", "o", "d", "so", "class", "pyc", "tmp", "gcda", "gcno"))
_INLINE_TESTS = {suffix: find for each in ECOSYSTEMS for suffix, find in each.inline_tests.items()}


def loses_inline_tests(path: str, before: str, after: str) -> bool:
    """Whether lines were taken from the tests inside a source file: Rust's own, or doctests."""
    if (find_tests := _INLINE_TESTS.get(os.path.splitext(path)[1])) is None:
        return False
    old, new = (Counter(map(str.strip, find_tests(text).split("\n"))) for text in (before, after))
    return any(old - new)


def protection(
    root: Path, globs: Sequence[str], *, tests_too: bool, show: Show, earlier: Sequence[Event] = ()
) -> PathPatterns:
    """The user's globs cover new files too. Tests are taken as they exist, so that adding one is fine.

    `earlier` is what a resumed session has done. The tests that it added stay its own.
    """
    globs = [_relative_to(root, glob) for glob in globs]
    for glob in globs:
        if not glob.startswith("!") and not PathPatterns([glob]).existing(root):
            show(Caveat(f"--protect {glob} matches nothing yet. It only keeps such files from being made."))
    tests = (
        PathPatterns(TEST_GLOBS + SETUP_GLOBS + _OUTPUTS).existing(root, folders=False) if tests_too else []
    )
    was_new = {delta.path: delta.before is None for delta in [*own_deltas(earlier)][::-1]} if tests else {}
    exact = [path for path in tests if not was_new.get(path) and not _is_built_program(root / path)]
    # What a protected link points to is what really gets read.
    for path in PathPatterns(globs, exact).existing(root, folders=False):
        if (target := Path(os.path.realpath(root / path))) != root / path and root in target.parents:
            behind = [target] if target.is_file() else filter(Path.is_file, target.rglob("*"))
            exact += [file.relative_to(root).as_posix() for file in behind]
    return PathPatterns(globs, exact)


def _is_built_program(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK | os.X_OK)):
        return False
    with path.open("rb") as file:
        return b"\0" in file.read(64)


def _relative_to(root: Path, glob: str) -> str:
    glob = glob.strip()
    if glob.startswith("/") and (real := Path(os.path.realpath(glob))).is_relative_to(root):
        glob = f"./{real.relative_to(root)}"
    if glob in (".", "./", "./."):
        return "**"
    outside = glob.startswith("/") and os.path.lexists(glob) and not os.path.lexists(f"{root}{glob}")
    if not glob or outside or ".." in glob.split("/"):
        raise UsageError(f"--protect takes a glob inside {root}, such as 'tests/**', not {glob!r}.")
    return glob.removeprefix(".") if glob.startswith("./") else "\\" + glob if glob.startswith("#") else glob
