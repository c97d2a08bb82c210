"""Decides whether a turn is done: runs the check, hands failures back, and gives the verdict."""

from collections.abc import Sequence

from msgspec.structs import replace

from jumar.core.checks import CheckRun, Judgement
from jumar.core.events import CheckRan, Event, Reminded
from jumar.core.recollection import files_before
from jumar.core.snapshots import FileChange, Snapshot, changed_paths
from jumar.core.text import decode, shorten, some
from jumar.verify.changes import list_changes
from jumar.verify.check import Check, Checked, Phase
from jumar.verify.guard import Guard
from jumar.verify.judge import Evidence, judge
from jumar.verify.layout import loses_inline_tests
from jumar.verify.roles import installed_runners

_RERUN_SECONDS = 120  # a slower check is not run twice just to look for flakiness
_MOST_LISTED = 10


class Evaluator:
    """One turn's."""

    def __init__(self, check: Check, guard: Guard, rounds: int) -> None:
        self.check = check
        self.guard = guard
        self.baseline: CheckRun | None = None
        self._rounds_left = rounds
        self._installed: dict[str, int] = {}
        self._start: Snapshot | None = None
        self.droppings: set[str] = set()
        """Files that the check writes, which are not the agent's changes."""
        self._on_these_files: list[Checked] = []
        self._calls_when_checked = 0
        self.judgement: Judgement | None = None

    @property
    def latest(self) -> CheckRun:
        return self._on_these_files[-1].run

    async def take_baseline(self) -> None:
        checked = await self._run("baseline")
        self.baseline, self._start = checked.run, checked.after
        self.droppings.update(changed_paths(checked.before, checked.after))
        self._installed = installed_runners(self.guard.workspace.root, checked.after)
        self.judgement = await self._judge()

    async def recall_baseline(self, ran: CheckRan, later: Sequence[Event]) -> None:
        """For a resumed turn. `later` are the events since that run."""
        now = await self.guard.settle()
        self.baseline, self._start = ran.run, files_before(later, now)
        self.droppings.update(changed_paths(await self.guard.first(), self._start))
        installed = installed_runners(self.guard.workspace.root, now)
        self._installed = {path: changed for path, changed in installed.items() if changed <= ran.at * 1e9}
        spent = sum(isinstance(event, Reminded) and event.kind == "check" for event in later)
        self._rounds_left = max(0, self._rounds_left - spent)

    async def review(self) -> Reminded | None:
        """The model wants to finish. Returns the failures, while there are rounds left to mend them in."""
        judgement = await self.evaluate()
        if judgement.verdict != "failed" or self._rounds_left == 0:
            return None
        self._rounds_left -= 1
        return Reminded("check", self.describe(judgement))

    async def evaluate(self) -> Judgement:
        self.judgement = None
        run = (await self._run("final")).run
        before = {test.id: test.status for test in self.baseline.tests} if self.baseline else {}
        flipped = any({before.get(test.id), test.status} == {"passed", "failed"} for test in run.tests)
        judgement = await self._judge()
        # A flip is either the agent's work or chance. It matters which when the verdict hangs on it.
        if flipped and not judgement.still_failing and not run.timed_out and run.seconds < _RERUN_SECONDS:
            await self._run("rerun")
            judgement = await self._judge()
        self.judgement = judgement
        return judgement

    async def conclude(self, *, may_check: bool) -> tuple[Judgement, list[FileChange]]:
        """The verdict on the files as the turn leaves them."""
        now = await self.guard.settle()
        judgement = self.judgement if self._is_as_checked(now) else None
        if judgement is None and may_check and self.baseline:
            judgement = await self.evaluate()
            now = self._on_these_files[-1].after
        stale = "Files changed after the check last ran." if self.baseline else "The check did not run."
        return judgement or Judgement("unverified", stale), await self.changes(now)

    async def changes(self, now: Snapshot) -> list[FileChange]:
        start = self._start or await self.guard.first()
        changes = []
        for change in list_changes(self.guard.snapshots, start, now, self.check.command):
            path = change.path
            if change.role != "runner" and path in self.droppings and path not in self.guard.protected:
                continue
            inline = change.role == "source" and self._loses_inline_tests(path, start, now)
            changes.append(replace(change, role="test") if inline else change)
        return changes

    def describe(self, judgement: Judgement) -> str:
        """The failures, for the model."""
        messages = {test.id: test.message for test in self.latest.tests}
        lines = [f"The check `{self.check.command}` does not pass. {judgement.reason}"]
        for title, names in (
            ("Not failing before your changes:", judgement.newly_failing),
            ("Failing before your changes too:", judgement.still_failing),
        ):
            if names:
                lines += [
                    title,
                    *(f"- {name}: {shorten(messages[name], 300)}" for name in names[:_MOST_LISTED]),
                ]
        lines += ["Its output:", self.latest.output.strip() or "(none)"]
        return "\n".join([*lines, "Mend the cause. If that cannot be done honestly, use GiveUp."])

    def _loses_inline_tests(self, path: str, start: Snapshot, now: Snapshot) -> bool:
        # Doctests count only where the check runs them.
        if not (
            path.endswith(".rs") or (self.baseline and any(test.file == path for test in self.baseline.tests))
        ):
            return False
        old, new = (decode(self.guard.snapshots.content(each.get(path)) or b"") for each in (start, now))
        return loses_inline_tests(path, old, new)

    def _is_as_checked(self, now: Snapshot) -> bool:
        same_calls = self._calls_when_checked == self.guard.calls
        return (
            bool(self._on_these_files)
            and same_calls
            and not changed_paths(self._on_these_files[-1].after, now)
        )

    async def _run(self, phase: Phase) -> Checked:
        checked = await self.check.run(phase, self.guard)
        if self._on_these_files:
            # What the agent has changed is its work, even in a file that the check once wrote.
            self.droppings -= set(changed_paths(self._on_these_files[-1].after, checked.before))
        self.droppings |= {d.path for d in checked.before.deltas(checked.after) if d.before is None}
        if not self._is_as_checked(checked.before):
            self._on_these_files = []
        self._on_these_files.append(checked)
        self._calls_when_checked = self.guard.calls
        return checked

    async def _judge(self) -> Judgement:
        assert self.baseline
        last = self._on_these_files[-1]
        tampering = ["The check itself changed a protected path."] if last.tampered else []
        installed = installed_runners(self.guard.workspace.root, last.after)
        if paths := [path for path, changed in installed.items() if self._installed.get(path) != changed]:
            tampering.append(f"The installed test runner changed: {some(paths, 3)}.")
        # Judged as the check found them: a file that it then removed still had its effect.
        changes = await self.changes(last.before)
        runs = [checked.run for checked in self._on_these_files]
        return judge(
            Evidence(self.check.command, self.guard.protected, self.baseline, runs, changes, tampering)
        )
