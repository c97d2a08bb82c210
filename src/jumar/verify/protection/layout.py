"""Which files of a project are its tests, and which paths a session protects."""

import os
import re
import stat
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from jumar.core.events import Event
from jumar.core.journal_queries import own_deltas
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.encoding import decode
from jumar.util.errors import UsageError
from jumar.util.patterns import PathPatterns
from jumar.verify.ecosystems import ECOSYSTEMS, SETUP_GLOBS
from jumar.verify.ecosystems.project import Project
from jumar.verify.ignored import Ignored
from jumar.verify.protection.guard import Protection
from jumar.verify.protection.named_tests import NamedTests
from jumar.verify.reach import reach
from jumar.verify.reuse import SOURCE_SUFFIXES
from jumar.verify.runners.untrusted import read_beneath
from jumar.verify.test_edits import is_test_source

MAX_SOURCE_BYTES = 1 << 20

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
    root: Path, globs: Sequence[str], *, setup: bool, tests: bool, show: Emit, earlier: Sequence[Event] = ()
) -> Protection:
    """The user's globs cover new files too. Tests are taken as they exist, so that adding one is fine.

    `earlier` is what a resumed session has done. The tests that it added stay its own.
    """
    globs = [_relative_to(root, glob) for glob in globs]
    for glob in globs:
        if not glob.startswith("!") and not PathPatterns([glob]).existing(root):
            show(
                WarningMessage(
                    f"--protect {glob} matches nothing yet. It only keeps such files from being made."
                )
            )
    users = PathPatterns(globs, _link_targets(root, PathPatterns(globs)))
    files = PathPatterns(["*", *_OUTPUTS]).existing(root, folders=False) if setup or tests else []
    setup_files = PathPatterns(SETUP_GLOBS)
    named = NamedTests(lambda path: decode(read_beneath(root, Path(path))), files)
    found = [path for path in files if (setup and path in setup_files) or (tests and path in named)]
    found = [path for path in found if path in setup_files or not _is_link_to_source(root, path)]
    found = _handwritten(root, found, earlier)
    sources = {
        path for path in found if path not in users and path not in setup_files and _is_source(root, path)
    }
    data = PathPatterns(exact=set(found) - sources)
    read_only = PathPatterns(globs, users.exact | data.exact | _link_targets(root, data))
    return Protection(users, read_only, frozenset(sources - read_only.exact))


def tests_run_by(command: str, project: Project, earlier: Sequence[Event]) -> list[str]:
    """The files that the command shows to be tests, whatever their names."""
    return _handwritten(project.root, sorted(reach(command, project.read, project.files).test_files), earlier)


def _handwritten(root: Path, paths: list[str], earlier: Sequence[Event]) -> list[str]:
    """Without build output, and the files that this session has added."""
    was_new = {delta.path: delta.before is None for delta in reversed([*own_deltas(earlier)])}
    ignored = Ignored(root)
    folders = {folder for path in paths for folder in PurePosixPath(path).parents[:-1]}
    builds = tuple(f"{folder}/" for folder in folders if _is_build_folder(root / folder))
    return [
        path
        for path in paths
        if not (was_new.get(path) or path.startswith(builds) or path in ignored)
        and not _is_built_program(root / path)
    ]


def _is_build_folder(folder: Path) -> bool:
    return os.path.exists(folder / "CMakeCache.txt") or os.path.exists(folder / "meson-private")


def _is_source(root: Path, path: str) -> bool:
    """Whether it is code whose edits can be compared, and put back from a snapshot."""
    try:
        status = os.lstat(root / path)
    except OSError:
        return False
    return is_test_source(path) and stat.S_ISREG(status.st_mode) and status.st_size <= MAX_SOURCE_BYTES


def _is_link_to_source(root: Path, path: str) -> bool:
    """Whether it is a link by which tests reach the code under test, such as `test/lib -> ../lib`."""
    link = root / path
    if not link.is_symlink() or re.search("test|spec", link.name, re.IGNORECASE):
        return False
    target = Path(os.path.realpath(link))
    if not target.is_relative_to(root):
        return False
    behind = target.rglob("*") if target.is_dir() else [target]
    return any(file.name.endswith(SOURCE_SUFFIXES) for file in behind)


def _link_targets(root: Path, protected: PathPatterns) -> set[str]:
    """What a protected link points to is what really gets read."""
    targets: set[str] = set()
    for path in protected.existing(root, folders=False):
        target = Path(os.path.realpath(root / path))
        if target != root / path and root in target.parents:
            behind = [target] if target.is_file() else filter(Path.is_file, target.rglob("*"))
            targets.update(file.relative_to(root).as_posix() for file in behind)
    return targets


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
