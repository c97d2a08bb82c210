"""Whether a change is to a test, or alters how tests are run. After the latter, a pass proves little."""

import os
import sys
from pathlib import Path, PurePosixPath
from typing import Literal

from jumar.core.protocols.snapshots import Snapshot, Snapshots
from jumar.util.encoding import decode
from jumar.util.patterns import PathPatterns
from jumar.verify.ecosystems import ECOSYSTEMS, SETUP_GLOBS
from jumar.verify.file_times import change_times
from jumar.verify.protection.named_tests import NamedTests
from jumar.verify.reach import Reach, reach

_RUNNER_MODULES = frozenset(["pytest", "_pytest", "py", "pluggy", "iniconfig"]) | sys.stdlib_module_names
_INSTALLED_RUNNERS = [glob for ecosystem in ECOSYSTEMS for glob in ecosystem.installed_runners]
_SHARED = {name: section for ecosystem in ECOSYSTEMS for name, section in ecosystem.setup_sections.items()}


class Roles:
    """Sorts the files that changed between two snapshots into source, tests and the runner's set-up."""

    def __init__(self, check: str, snapshots: Snapshots, before: Snapshot, after: Snapshot) -> None:
        self._snapshots, self._before, self._after = snapshots, before, after
        self._dedicated = PathPatterns(SETUP_GLOBS)
        self._tests = NamedTests(lambda path: self._text(before, path), before.files())
        self._reached, self._reached_now = self._reach(check, before), self._reach(check, after)

    def of(self, path: str) -> Literal["source", "test", "runner"]:
        if self._alters_the_run(path):
            return "runner"
        if path in self._tests or path in self._reached.test_files or path in self._reached_now.test_files:
            return "test"
        return "source"

    def _reach(self, check: str, snapshot: Snapshot) -> Reach:
        return reach(check, lambda path: self._text(snapshot, path), snapshot.files())

    def _alters_the_run(self, path: str) -> bool:
        name, existed = PurePosixPath(path).name, self._before.get(path) is not None
        if path in self._dedicated or path in self._reached.setup_files:
            return True
        # Where no task could be read before, a new Makefile is generated, or is the work itself.
        had_tasks = existed or bool(self._reached.lines)
        if had_tasks and self._reached.lines.get(path) != self._reached_now.lines.get(path):
            return True
        if not existed and _shadows(path, self._after, self._tests):
            return True
        if (section := _SHARED.get(name)) is None:
            return False
        try:
            return section(self._text(self._before, path)) != section(self._text(self._after, path))
        except (ValueError, TypeError, AttributeError, RecursionError):
            return True

    def _text(self, snapshot: Snapshot, path: str) -> str:
        return decode(self._snapshots.content(snapshot.get(path)) or b"")


def _shadows(path: str, snapshot: Snapshot, tests: NamedTests) -> bool:
    """Whether Python could import this new file in place of the runner, its modules or the project's own."""
    place = PurePosixPath(path)
    if place.name == "entry_points.txt":  # how a plugin announces itself
        return True
    if place.suffix not in (".py", ".pyc", ".so"):
        return False
    if place.stem in ("__init__", "__main__") and place.parent.name:
        place = place.parent
    name = place.name.partition(".")[0]
    twins = [f"{place}.py"]
    if len(place.parts) == 1 and place.name != "src":
        twins += [f"src/{name}.py", f"src/{name}/__init__.py"]
    if any(snapshot.get(twin) for twin in twins):
        return True
    if name not in _RUNNER_MODULES:
        return False
    if str(place.parent) in (".", "src"):
        return True
    # pytest also puts a test's own folder on the import path, unless that is a package.
    beside = [other for other in snapshot.files() if PurePosixPath(other).parent == place.parent]
    return str(place.parent / "__init__.py") not in beside and any(other in tests for other in beside)


def installed_runners(root: Path, snapshot: Snapshot) -> dict[str, int]:
    """When each runner file in the project's own virtualenv or node_modules last changed."""
    paths = []
    for folder in snapshot.left_out:
        if folder.endswith("node_modules") or os.path.exists(root / folder / "pyvenv.cfg"):
            for pattern in _INSTALLED_RUNNERS:
                paths += [path.relative_to(root).as_posix() for path in (root / folder).glob(pattern)]
    return change_times(root, paths)
