"""Whether a patch solves its task: decided in a clean copy, by the held-out tests."""

import hashlib
from pathlib import Path

import msgspec
from msgspec import Struct

from jumar.batch.commands import unattended
from jumar.batch.copies import clean_copy
from jumar.batch.results import DAMAGE
from jumar.batch.tasks import HeldOut, Task
from jumar.core.protocols.workspace import failed_stages
from jumar.core.types.checks import CheckRun
from jumar.options.config import SessionConfig
from jumar.util.errors import UsageError
from jumar.util.files import write_whole
from jumar.util.patterns import PathPatterns
from jumar.util.text import join_truncated
from jumar.verify.ecosystems import SETUP_GLOBS, TEST_GLOBS

VERSION = 1


class Finding(Struct, frozen=True):
    solved: bool
    reason: str
    version: int = VERSION


class Judge:
    """Findings are kept in `folder`, so that each distinct patch of a task is judged once."""

    def __init__(self, folder: Path, options: SessionConfig, *, yes: bool) -> None:
        self._folder, self._options = folder, unattended(options, ("check",) if yes else ())

    async def finding(self, task: Task, patch: str) -> Finding:
        """Raises `JumarError` or `OSError` when the task cannot be set up."""
        if not patch:
            return Finding(False, "Nothing was changed.")
        held_out = task.held_out or HeldOut()
        files = _files(held_out)
        command = held_out.command or task.check or self._options.check or ""
        asked = (task.id, task.fingerprint, patch, command, self._options.check_timeout, held_out, files)
        file = self._folder / f"{hashlib.sha256(msgspec.json.encode(asked)).hexdigest()[:24]}.json"
        try:
            finding = msgspec.json.decode(file.read_bytes(), type=Finding)
        except (FileNotFoundError, *DAMAGE):
            finding = await self._judge(task, held_out, patch, command)
            write_whole(file, msgspec.json.encode(finding) + b"\n")
        if finding.version > VERSION:
            raise UsageError(f"{file} is of version {finding.version}. Upgrade jumar, or give another --out.")
        return finding

    async def _judge(self, task: Task, held_out: HeldOut, patch: str, command: str) -> Finding:
        async with clean_copy(task, self._options) as copy:
            # The tests and the runner's settings are the task's, whatever the patch makes of them.
            ours = PathPatterns(TEST_GLOBS + SETUP_GLOBS)
            paths = [copy.root / path for path in ours.existing(copy.root, folders=False)]
            kept = {path: path.read_bytes() for path in paths if path.is_file()}
            try:
                copy.apply(patch)
            except UsageError as error:
                return Finding(False, str(error))
            for added in {copy.root / path for path in ours.existing(copy.root, folders=False)} - {*paths}:
                added.unlink()
            for path, data in kept.items():
                if not path.is_file() or path.read_bytes() != data:
                    return Finding(False, f"The patch changes {path.relative_to(copy.root)}.")
            if held_out.patch:
                copy.apply(held_out.patch)
            if held_out.files:
                copy.overlay(held_out.files)
            fault = _fault(await copy.run(command), held_out)
        return Finding(fault is None, fault or "The held-out tests pass.")


def _files(held_out: HeldOut) -> dict[str, bytes]:
    folder = Path(held_out.files)
    found = sorted(filter(Path.is_file, folder.rglob("*"))) if held_out.files else []
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}


def _fault(run: CheckRun, held_out: HeldOut) -> str | None:
    if run.timed_out:
        return "The tests did not finish in time (--check-timeout)."
    if held_out.tests:  # the project may have others that never passed
        missing = sorted(set(held_out.tests).difference(run.ids("passed")))
        return f"Not passed: {join_truncated(missing, 3)}." if missing else None
    files = _files(held_out)
    hidden = [test for test in run.tests if test.file in files]
    if missing := run.ids("failed") or [test.id for test in hidden if test.status != "passed"]:
        return f"Not passed: {join_truncated(missing, 3)}."
    if run.exit_code:
        return f"The tests ended with code {run.exit_code}."
    if failed_stages(run.stages):
        return "A stage of the tests' pipeline failed."
    if run.report and not run.ids("passed"):
        return "No test ran."
    tests = PathPatterns(TEST_GLOBS)
    if not hidden and any(path in tests for path in files) and any(test.file for test in run.tests):
        return "The held-out tests did not run."
    return None
