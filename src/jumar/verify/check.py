"""Running the check, each time in a fresh sandbox that nothing of the agent's has touched."""

import contextlib
import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from jumar.core.checks import CheckRun
from jumar.core.events import CheckRan
from jumar.core.log import EventLog
from jumar.core.output import Outputs
from jumar.core.progress import Caveat, Working
from jumar.core.snapshots import Snapshot
from jumar.core.workspace import Workspace
from jumar.verify.bytecode import prepare_bytecode
from jumar.verify.guard import Guard
from jumar.verify.running import run_tests

Phase = Literal["baseline", "candidate", "final", "rerun"]
_NOT_FOUND = 127
_NO_PYTEST = re.compile("No module named '?pytest")


def missing_runner(run: CheckRun) -> str | None:
    """The line which says that the check's own program is not installed, if that is why it failed."""
    if run.report or run.exit_code == 0:
        return None
    lines = run.output.strip().split("\n")
    return lines[-1] if run.exit_code == _NOT_FOUND else next(filter(_NO_PYTEST.search, lines), None)


class Checked(Struct, frozen=True):
    run: CheckRun
    before: Snapshot
    after: Snapshot
    tampered: bool
    """The run itself changed a protected path."""


class Check(Struct, frozen=True):
    command: str
    seconds: float
    workspace: Workspace
    bytecode: Path
    """A folder that only the check's sandboxes can write."""
    outputs: Outputs
    log: EventLog

    async def run(self, phase: Phase, guard: Guard, seconds: float | None = None) -> Checked:
        self.log.show(Working("Running the check"))
        before = await guard.begin_work()
        if phase == "final":  # a write through a short-lived hard link raises no event
            before = (await guard.enforce(thorough=True))[0]
            guard.claim()
        after, objection = before, None

        async def files_after() -> list[str]:
            nonlocal after, objection
            after, objection = await guard.enforce()
            return after.files()

        async with self.sandbox(before) as (sandbox, env):
            run, remarks = await run_tests(
                self.command,
                sandbox,
                self.outputs,
                seconds or self.seconds,
                env=env,
                files_before=before.files(),
                files_after=files_after,
            )
        if phase == "baseline":
            for remark in remarks or filter(None, [missing_runner(run)]):
                self.log.show(Caveat(f"In the check: {remark}"))
        return Checked(self.log.record(CheckRan(phase, run)).run, before, after, objection is not None)

    @contextlib.asynccontextmanager
    async def sandbox(self, files: Snapshot) -> AsyncIterator[tuple[Workspace, dict[str, str]]]:
        """A fresh sandbox, and the variables under which Python runs the project's source as it is now."""
        sandbox = await self.workspace.fresh(self.bytecode)
        try:
            yield sandbox, prepare_bytecode(self.bytecode, sandbox.root, files)
        finally:
            await sandbox.aclose()
