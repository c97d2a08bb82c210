"""Compares two states of the files and their two runs of the check, for the verdict and the evidence."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from jumar.core.protocols.snapshots import FileChange, FileState, Snapshot, SnapshotContents
from jumar.core.types.checks import CheckRun
from jumar.util.patterns import PathPatterns
from jumar.verify.ecosystems import TEST_GLOBS
from jumar.verify.evidence.change import load_files
from jumar.verify.evidence.gaming import Suspicions, find_gaming
from jumar.verify.evidence.selection import sort_by_relevance
from jumar.verify.goal import CheckGoal
from jumar.verify.protection.guard import ProtectionGuard
from jumar.verify.protection.kept_tests import KeptTests
from jumar.verify.verdict.facts import Facts, unbuilt_sources


class Comparison:
    """One change: the files before and after it, and the check's results on each."""

    def __init__(
        self,
        contents: SnapshotContents,
        start: Snapshot,
        now: Snapshot,
        changes: Sequence[FileChange],
        baseline: CheckRun,
        run: CheckRun,
        earlier: Mapping[str, FileState | None] | None = None,
    ) -> None:
        """`earlier` has older states of some source files, which the evidence compares with instead."""
        self._contents, self._now = contents, now
        self.changes, self.run = changes, run
        self._kept = KeptTests(contents, start, now)
        self.baseline = self._kept.with_new_ids(baseline, run)
        """Tests that were renamed have their new ids here too."""
        pairs = zip(baseline.tests, self.baseline.tests, strict=True)
        self._new_ids = {old.id: new.id for old, new in pairs if old.id != new.id}
        earlier, changed = earlier or {}, {change.path for change in changes}
        carried = [path for path, state in earlier.items() if path not in changed and state != now.get(path)]
        every = [*changes, *(FileChange(path, "modified", "") for path in carried)]
        self.files, self.unreadable = load_files(every, contents, start.with_states(earlier), now)

    def facts(
        self,
        command: str,
        goal: CheckGoal,
        root: Path,
        flaky: Sequence[str],
        guard: ProtectionGuard | None = None,
    ) -> Facts:
        """Return what the verdict is drawn from. `guard` says which paths are protected."""
        kept = [path for path in self._paths("test") if self._kept.edit(path).keeps_tests]
        return Facts(
            command,
            guard.protected if guard else PathPatterns(),
            self.baseline,
            self.run,
            self.changes,
            flaky=flaky,
            goal=goal.with_new_ids(self._new_ids, self.run),
            kept=frozenset(path for path in kept if guard is None or guard.permits(path, self._kept)),
            unbuilt=unbuilt_sources(root, self._paths("source"), self._now.files()),
            suspicious=self.suspicions.gaming,
        )

    def _paths(self, role: str) -> list[str]:
        return [change.path for change in self.changes if change.role == role]

    @cached_property
    def suspicions(self) -> Suspicions:
        """The lines that game the tests, or that make their passing prove little."""
        if not self.files:
            return Suspicions()
        named = PathPatterns(TEST_GLOBS)
        paths = [path for path in self._now.files() if path in named]
        paths = sort_by_relevance(paths, self.baseline, self.files)
        return find_gaming(self.files, paths, lambda path: self._contents.content(self._now.get(path)) or b"")
