"""Finds an earlier run of the check that is still valid, so that the suite is not run twice on one tree."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from jumar.core.events import CheckRan, Event, SessionStarted
from jumar.core.journal_queries import latest_event
from jumar.core.protocols.snapshots import Snapshot
from jumar.core.types.checks import CheckRun
from jumar.verify.ecosystems import SOURCE_SUFFIXES
from jumar.verify.untrusted_files import GitIgnoredPaths

_INSTALLED_HIDDEN_DIRS = (".bin", ".pnpm")
# What older versions stored in place of flags. These must not follow today's wording.
_LEGACY_TRUNCATED = re.compile(r"\n\[[\d,]+ bytes left out\. ")
_LEGACY_UNFINISHED = "did not finish"


def state_digest(files: Snapshot, setting: str) -> str:
    """Return a digest of the files and of `setting`, which stands for the command and its environment."""
    digest = hashlib.sha256(os.fsencode(setting))
    for path, state in sorted(files.entries().items()):
        if path not in files.left_out:
            digest.update(os.fsencode(f"\0{path}\0{state.mode}\0{state.digest}"))
    return digest.hexdigest()[:32]


def changed_source_meanwhile(root: Path, before: Snapshot, after: Snapshot) -> bool:
    """Whether the user or the run itself changed code during a run. Its result then fits neither version."""
    ignored = GitIgnoredPaths(root)
    return any(
        delta.before and delta.path.endswith(SOURCE_SUFFIXES) and delta.path not in ignored
        for delta in before.deltas(after)
    )


def find_earlier_run(events: Sequence[Event], state: str, last_call_at: float) -> CheckRan | None:
    """Return the latest full run in this state, unless something outside the tree may have changed."""
    ran = _latest_full_run(events, state)
    if ran is None:
        return None
    started = latest_event(events, SessionStarted)
    in_this_process = started is None or ran.id > started.id
    if ran.run.report is None:
        # A check that is not a test suite may look at anything that a command could change.
        return ran if in_this_process and last_call_at < ran.at else None
    if in_this_process:
        return ran
    # A user who comes back to a failing check may have fixed the machine meanwhile.
    return replace(ran, run=upgrade_stored_run(ran.run)) if ran.run.exit_code == 0 else None


def upgrade_stored_run(run: CheckRun) -> CheckRun:
    """Set `truncated` and `unfinished` on a run from a journal, which may be older than those fields."""
    if _LEGACY_TRUNCATED.search(run.output):
        run = replace(run, truncated=True)
    if run.report is None:
        return run
    tests = [replace(t, unfinished=True) if t.message == _LEGACY_UNFINISHED else t for t in run.tests]
    return replace(run, report=replace(run.report, tests=tuple(tests)))


def _latest_full_run(events: Sequence[Event], state: str) -> CheckRan | None:
    found = False
    for event in reversed(events):
        if isinstance(event, CheckRan):
            # A rerun has only some tests. Its state extends the validity of the full run before it.
            found = found or event.state == state
            if found and event.phase != "rerun":
                return event
    return None


def installed_since(moment: float, root: Path, left_out: frozenset[str], search_path: str) -> bool:
    """Whether a package or program has changed where snapshots do not look."""
    return any(changed > moment for changed in _change_times(root, left_out, search_path))


def _change_times(root: Path, left_out: frozenset[str], search_path: str) -> Iterator[float]:
    for directory in filter(os.path.isabs, search_path.split(os.pathsep)):
        for place in (Path(directory), *Path(directory).parent.glob("lib/python*/site-packages")):
            with contextlib.suppress(OSError):
                yield place.stat().st_ctime
    for name in left_out:
        if name.endswith("node_modules") or os.path.exists(root / name / "pyvenv.cfg"):
            yield from _file_change_times(root / name)


def _file_change_times(top: Path) -> Iterator[float]:
    """Yield the ctime of each file, skipping the caches that test runs write."""
    for directory, subdirectories, names in os.walk(top):
        subdirectories[:] = [name for name in subdirectories if not _is_cache(name)]
        for name in names:
            with contextlib.suppress(OSError):
                yield os.lstat(f"{directory}/{name}").st_ctime


def _is_cache(name: str) -> bool:
    return name == "__pycache__" or (name.startswith(".") and name not in _INSTALLED_HIDDEN_DIRS)
