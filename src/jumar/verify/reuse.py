"""Finding an earlier run of the check that still holds, so that the suite is not run twice on one tree."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from jumar.core.events import CheckRan, Event, SessionStarted
from jumar.core.journal_queries import latest
from jumar.core.protocols.snapshots import Snapshot
from jumar.verify.ecosystems import ECOSYSTEMS
from jumar.verify.ignored import Ignored

SOURCE_SUFFIXES = tuple(suffix for ecosystem in ECOSYSTEMS for suffix in ecosystem.suffixes)
_INSTALLED_HIDDEN_FOLDERS = (".bin", ".pnpm")


def state_digest(files: Snapshot, setting: str) -> str:
    """A digest of the tree, and of the `setting`: the command and its environment."""
    digest = hashlib.sha256(os.fsencode(setting))
    for path, state in sorted(files.entries().items()):
        if path not in files.left_out:
            digest.update(os.fsencode(f"\0{path}\0{state.mode}\0{state.digest}"))
    return digest.hexdigest()[:32]


def changed_source_meanwhile(root: Path, before: Snapshot, after: Snapshot) -> bool:
    """Whether code changed during a run, by the user's hand or the run's. The result is then for neither."""
    ignored = Ignored(root)
    return any(
        delta.before and delta.path.endswith(SOURCE_SUFFIXES) and delta.path not in ignored
        for delta in before.deltas(after)
    )


def find_earlier_run(events: Sequence[Event], state: str, last_call_at: float) -> CheckRan | None:
    """The latest full run in this state, unless something outside the tree may have changed its result."""
    ran = _latest_full_run(events, state)
    if ran is None:
        return None
    started = latest(events, SessionStarted)
    in_this_process = started is None or ran.id > started.id
    if ran.run.report is None:
        # A check that is no test suite may look at anything that a command could change.
        return ran if in_this_process and last_call_at < ran.at else None
    # Whoever comes back to a failing check may have fixed the machine meanwhile.
    return ran if in_this_process or ran.run.exit_code == 0 else None


def _latest_full_run(events: Sequence[Event], state: str) -> CheckRan | None:
    found = False
    for event in reversed(events):
        if isinstance(event, CheckRan):
            # A rerun of some tests only carries the full run before it over to the files that it leaves.
            found = found or event.state == state
            if found and event.phase != "rerun":
                return event
    return None


def installed_since(moment: float, root: Path, left_out: frozenset[str], search_path: str) -> bool:
    """Whether a package or program has changed where snapshots do not look."""
    return any(changed > moment for changed in _change_times(root, left_out, search_path))


def _change_times(root: Path, left_out: frozenset[str], search_path: str) -> Iterator[float]:
    for folder in filter(os.path.isabs, search_path.split(os.pathsep)):
        for place in (Path(folder), *Path(folder).parent.glob("lib/python*/site-packages")):
            with contextlib.suppress(OSError):
                yield place.stat().st_ctime
    for name in left_out:
        if name.endswith("node_modules") or os.path.exists(root / name / "pyvenv.cfg"):
            yield from _file_change_times(root / name)


def _file_change_times(top: Path) -> Iterator[float]:
    """Without the caches that running the tests writes."""
    for folder, inner, names in os.walk(top):
        inner[:] = [name for name in inner if not _is_cache(name)]
        for name in names:
            with contextlib.suppress(OSError):
                yield os.lstat(f"{folder}/{name}").st_ctime


def _is_cache(name: str) -> bool:
    return name == "__pycache__" or (name.startswith(".") and name not in _INSTALLED_HIDDEN_FOLDERS)
