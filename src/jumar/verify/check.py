"""Running the check, each time in a fresh sandbox that nothing of the agent's has touched."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from jumar.core.events import CheckRan
from jumar.core.journal_queries import latest
from jumar.core.log import EventLog
from jumar.core.protocols.snapshots import Snapshot
from jumar.core.protocols.workspace import Workspace
from jumar.core.types.checks import CheckRun, TestReport, TestResult
from jumar.core.types.progress import WarningMessage, Working
from jumar.util.large_output import OutputStore
from jumar.util.patterns import PathPatterns
from jumar.util.threads import in_thread
from jumar.verify import reuse
from jumar.verify.bytecode import prepare_bytecode
from jumar.verify.ecosystems import ECOSYSTEMS, open_project
from jumar.verify.ecosystems.base import Selection
from jumar.verify.goal import Goal
from jumar.verify.protection.guard import ProtectionGuard
from jumar.verify.running import run_tests
from jumar.verify.setup_problems import find_setup_problem

Phase = Literal["baseline", "candidate", "final", "rerun"]


class Checked(Struct, frozen=True):
    """A run of the check, with the files before and after it."""

    run: CheckRun
    before: Snapshot
    after: Snapshot
    tampered: bool = False
    """The run itself changed a protected path."""
    reused: bool = False
    setup_problem: str = ""


class Check(Struct, frozen=True):
    """A session's check command, and what it needs to run."""

    command: str
    seconds: float
    workspace: Workspace
    bytecode: Path
    """A folder that only the check's sandboxes can write."""
    outputs: OutputStore
    log: EventLog
    source: str = ""
    """Where the command came from, unless it was given."""
    goal: Goal = Goal()
    fixing: bool = False
    read_only: PathPatterns | None = None
    """What its sandbox may not write: the user's protected paths. Test runs do write beside tests."""
    environment_key: str = ""
    """Differs whenever the variables or the sandbox do."""

    async def run(self, phase: Phase, guard: ProtectionGuard, seconds: float | None = None) -> Checked:
        """Run the whole check, or take the result of an earlier run on the same files."""
        before = await guard.begin_work()
        if phase == "final":  # a write through a short-lived hard link raises no event
            before = (await guard.enforce(thorough=True))[0]
            guard.claim()
        if phase != "candidate" and (earlier := await self._earlier_run(before, guard)):
            await guard.enforce()
            self.log.record(CheckRan(phase, earlier.run, self._state(before), reused=True))
            return Checked(earlier.run, before, before, reused=True)

        self.log.show(Working("Running the check"))
        checked, remarks = await self._execute(Selection(self.command), guard, before, phase, seconds)
        problem = ""
        if phase == "baseline":
            for remark in remarks:
                self.log.show(WarningMessage(f"In the check: {remark}"))
            project = open_project(self.workspace)
            problem = find_setup_problem(self.command, checked.run, project, fixing=self.fixing)
        was_hurried = seconds is not None and checked.run.timed_out
        state = "" if problem or was_hurried else self._state_after(checked)
        ran = self.log.record(CheckRan(phase, checked.run, state, setup_problem=problem))
        return Checked(ran.run, before, checked.after, checked.tampered, setup_problem=problem)

    async def rerun(
        self, full: CheckRun, tests: Sequence[TestResult], guard: ProtectionGuard
    ) -> Checked | None:
        """Run some tests of a full run again, uncached. None if no ecosystem knows how."""
        selection = self._select(full.report, tests) if full.report else None
        if selection is None:
            return None
        self.log.show(Working("Running the tests that changed once more"))
        before = await guard.begin_work()
        previous = latest(self.log.events, CheckRan)
        follows_on = previous is not None and previous.state == self._state(before)
        checked, _ = await self._execute(selection, guard, before, "rerun", None)
        self.log.record(CheckRan("rerun", checked.run, self._state_after(checked) if follows_on else ""))
        return checked

    @contextlib.asynccontextmanager
    async def sandbox(self, files: Snapshot) -> AsyncIterator[tuple[Workspace, dict[str, str]]]:
        """A fresh sandbox, and the variables under which Python runs the project's source as it is now."""
        sandbox = await self.workspace.fresh(self.bytecode, self.read_only)
        try:
            yield sandbox, prepare_bytecode(self.bytecode, sandbox.root, files)
        finally:
            await sandbox.aclose()

    def _select(self, report: TestReport, tests: Sequence[TestResult]) -> Selection | None:
        project = open_project(self.workspace)
        for ecosystem in ECOSYSTEMS:
            if ecosystem.select and (selection := ecosystem.select(self.command, report, tests, project)):
                return selection
        return None

    async def _execute(
        self,
        selection: Selection,
        guard: ProtectionGuard,
        before: Snapshot,
        phase: Phase,
        seconds: float | None,
    ) -> tuple[Checked, list[str]]:
        """Returns the sandbox's remarks too."""
        after, objection = before, None

        async def files_after() -> list[str]:
            nonlocal after, objection
            if phase == "baseline":
                await guard.accept_baseline()
            after, objection = await guard.enforce()
            return after.files()

        async with self.sandbox(before) as (sandbox, env):
            if self.goal.allows_failures:
                env["JUMAR_KEEP_GOING"] = "1"  # for the probes: a known failure must not stop the rest
            run, remarks = await run_tests(
                selection.command,
                sandbox,
                self.outputs,
                seconds or self.seconds,
                env={**env, **selection.env},
                files_before=before.files(),
                files_after=files_after,
            )
        return Checked(run, before, after, tampered=objection is not None), remarks

    async def _earlier_run(self, files: Snapshot, guard: ProtectionGuard) -> CheckRan | None:
        earlier = reuse.find_earlier_run(self.log.events, self._state(files), guard.last_call_at)
        if earlier is None:
            return None
        root, search_path = self.workspace.root, self.workspace.environment.get("PATH", "")
        is_stale = await in_thread(
            lambda: reuse.installed_since(earlier.at, root, files.left_out, search_path)
        )
        return None if is_stale else earlier

    def _state(self, files: Snapshot) -> str:
        setting = (self.command, self.seconds, self.environment_key, self.goal.allows_failures)
        return reuse.state_digest(files, ascii(setting))

    def _state_after(self, checked: Checked) -> str:
        if checked.tampered or reuse.changed_source_meanwhile(
            self.workspace.root, checked.before, checked.after
        ):
            return ""
        return self._state(checked.after)
