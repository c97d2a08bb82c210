"""Runs the session's check, each time in a fresh sandbox that the agent has never touched."""

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jumar.core.events import CheckRan
from jumar.core.journal_queries import latest_event
from jumar.core.log import EventLog
from jumar.core.protocols.snapshots import Snapshot
from jumar.core.protocols.workspace import ScratchCopy, Workspace
from jumar.core.types.activity import Activity
from jumar.core.types.checks import CheckRun, TestResult
from jumar.core.types.progress import WarningMessage, Working
from jumar.util.large_output import OutputStore
from jumar.util.patterns import PathPatterns
from jumar.util.threads import in_thread
from jumar.verify.ecosystems import open_project, plan_rerun
from jumar.verify.ecosystems.base import Rerun
from jumar.verify.execution import reuse
from jumar.verify.execution.bytecode_cache import prepare_bytecode
from jumar.verify.execution.run import format_remarks, run_tests
from jumar.verify.goal import CheckGoal
from jumar.verify.protection.attribution import JOB, Work
from jumar.verify.protection.guard import ProtectionGuard
from jumar.verify.setup_problems import find_setup_problem

Phase = Literal["baseline", "candidate", "final", "rerun"]


class CheckResult(Struct, frozen=True):
    """A run of the check, with the files before and after it."""

    run: CheckRun
    before: Snapshot
    after: Snapshot
    tampered: bool = False
    """The run itself changed a protected path."""
    reused: bool = False
    setup_problem: str = ""
    remarks: Sequence[str] = ()
    """What the sandbox blocked or undid during the run."""
    refused_hosts: Sequence[str] = ()


class Check(Struct, frozen=True):
    """A session's check command, and what it needs to run."""

    command: str
    seconds: float
    """The time limit of one run."""
    workspace: Workspace
    bytecode: Path
    """The bytecode cache, which only the check's sandboxes can write."""
    outputs: OutputStore
    log: EventLog
    open_copy: Callable[[], contextlib.AbstractAsyncContextManager[ScratchCopy]]
    """Opens a scratch copy of the workspace, in which evidence is gathered."""
    evidence_seconds: float | None = None
    source: str = ""
    """Where the command came from, unless it was given."""
    goal: CheckGoal = CheckGoal()
    fixing: bool = False
    read_only: PathPatterns | None = None
    """The paths of --protect. Test directories stay writable, since test runs write into them."""
    environment_key: str = ""
    """A digest of the environment variables and the sandbox settings."""

    async def run(
        self, phase: Phase, guard: ProtectionGuard, seconds: float | None = None, *, is_retry: bool = False
    ) -> CheckResult:
        """Run the whole check, or reuse the result of an earlier run on the same files."""
        before = await guard.current_snapshot()
        if phase == "final":  # a write through a short-lived hard link raises no file event, so rescan
            guard.claim(JOB)
            before, _ = await guard.enforce(thorough=True)
        earlier = None if phase == "candidate" else await self._earlier_run(before, guard)
        if earlier:
            self.log.record(CheckRan(phase, earlier.run, self._state(before), reused=True))
            return CheckResult(earlier.run, before, before, reused=True)

        self.log.emit(Working("Running the check"))
        result = await self._execute(Rerun(self.command), guard, before, phase, seconds)
        if result.run.withheld and not result.tampered and not is_retry:
            return await self.run(phase, guard, seconds, is_retry=True)  # a new sandbox hides the file again
        problem = ""
        if phase == "baseline":
            for remark in result.remarks:
                self.log.emit(WarningMessage(f"In the check: {remark}"))
            problem = self._find_setup_problem(result)
        hit_short_limit = seconds is not None and result.run.timed_out
        state = "" if problem or hit_short_limit or result.run.withheld else self._state_after(result)
        ran = self.log.record(CheckRan(phase, result.run, state, setup_problem=problem))
        return replace(result, run=ran.run, setup_problem=problem)

    async def rerun(
        self, full: CheckRun, tests: Sequence[TestResult], guard: ProtectionGuard
    ) -> CheckResult | None:
        """Run some tests of a full run again, uncached. None if no ecosystem knows how."""
        plan = plan_rerun(self.command, full.report, tests, self.workspace) if full.report else None
        if plan is None:
            return None
        self.log.emit(Working("Running the tests that changed once more"))
        before = await guard.current_snapshot()
        previous = latest_event(self.log.events, CheckRan)
        is_same_state = previous is not None and previous.state == self._state(before)
        result = await self._execute(plan, guard, before, "rerun", None)
        self.log.record(CheckRan("rerun", result.run, self._state_after(result) if is_same_state else ""))
        return result

    @contextlib.asynccontextmanager
    async def sandbox(self, files: Snapshot) -> AsyncIterator[tuple[Workspace, dict[str, str]]]:
        """Open a fresh sandbox, with the variables that keep Python from using stale bytecode."""
        sandbox = await self.workspace.isolated_view(self.bytecode, self.read_only)
        try:
            yield sandbox, prepare_bytecode(self.bytecode, sandbox.root, files)
        finally:
            await sandbox.aclose()

    def _find_setup_problem(self, result: CheckResult) -> str:
        run = replace(result.run, output=result.run.output.removesuffix(format_remarks(result.remarks)))
        project = open_project(self.workspace)
        return find_setup_problem(self.command, run, project, result.refused_hosts, fixing=self.fixing)

    async def _execute(
        self, plan: Rerun, guard: ProtectionGuard, before: Snapshot, phase: Phase, seconds: float | None
    ) -> CheckResult:
        after, undone = before, None

        async def files_after() -> list[str]:
            nonlocal after, undone
            after, undone = await guard.enforce()
            return after.files()

        async with self.sandbox(before) as (sandbox, env):
            # What the run of a candidate repair writes is reverted with it.
            activity: Activity = "command" if phase == "candidate" else "check"
            guard.claim(Work(activity, sandbox=sandbox, is_baseline=phase == "baseline"))
            if self.goal.allows_failures:
                env["JUMAR_KEEP_GOING"] = "1"  # for the probes: a known failure must not stop the rest
            run, remarks = await run_tests(
                plan.command,
                sandbox,
                self.outputs,
                seconds or self.seconds,
                env={**env, **plan.env},
                files_before=before.files(),
                files_after=files_after,
            )
            hosts = tuple(sandbox.refused_hosts)
        return CheckResult(run, before, after, undone is not None, remarks=remarks, refused_hosts=hosts)

    async def _earlier_run(self, files: Snapshot, guard: ProtectionGuard) -> CheckRan | None:
        earlier = reuse.find_earlier_run(self.log.events, self._state(files), guard.last_call_at)
        if earlier is None:
            return None
        root, path = self.workspace.root, self.workspace.environment.get("PATH", "")
        is_stale = await in_thread(lambda: reuse.installed_since(earlier.at, root, files.left_out, path))
        return None if is_stale else earlier

    def _state(self, files: Snapshot) -> str:
        setting = (self.command, self.seconds, self.environment_key, self.goal.allows_failures)
        return reuse.state_digest(files, ascii(setting))

    def _state_after(self, result: CheckResult) -> str:
        """Return the state for which a result may be reused, or "" if it may not be."""
        root = self.workspace.root
        if result.tampered or reuse.changed_source_meanwhile(root, result.before, result.after):
            return ""
        return self._state(result.after)
