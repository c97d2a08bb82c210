"""Decides whether a patch solves its task, by running the held-out tests in a clean copy."""

import hashlib
from pathlib import Path

import msgspec
from msgspec import Struct

from jumar.batch.copies import clean_copy, unattended
from jumar.batch.results import DECODE_ERRORS
from jumar.batch.tasks import BatchTask, HeldOutTests
from jumar.core.protocols.workspace import pipeline_failed
from jumar.core.types.checks import CheckRun
from jumar.options.config import SessionConfig
from jumar.util.errors import UsageError
from jumar.util.files import write_atomic
from jumar.util.patterns import PathPatterns
from jumar.util.text import join_truncated
from jumar.verify.ecosystems import SETUP_GLOBS, TEST_GLOBS

VERSION = 1


class PatchVerdict(Struct, frozen=True):
    """Whether a patch solves its task, and why."""

    solved: bool
    reason: str
    version: int = VERSION


class PatchJudge:
    """Judges patches. Verdicts are saved in `directory`, so each distinct patch of a task is judged once."""

    def __init__(self, directory: Path, options: SessionConfig, *, yes: bool) -> None:
        self._directory = directory
        self._options = unattended(options, ("check",) if yes else ())

    async def verdict(self, task: BatchTask, patch: str) -> PatchVerdict:
        """Raises `JumarError` or `OSError` when the task cannot be set up."""
        if not patch:
            return PatchVerdict(False, "Nothing was changed.")
        held_out = task.held_out or HeldOutTests()
        files = _files(held_out)
        command = held_out.command or task.check or self._options.check or ""
        asked = (task.id, task.fingerprint, patch, command, self._options.check_timeout, held_out, files)
        file = self._directory / f"{hashlib.sha256(msgspec.json.encode(asked)).hexdigest()[:24]}.json"
        try:
            verdict = msgspec.json.decode(file.read_bytes(), type=PatchVerdict)
        except (FileNotFoundError, *DECODE_ERRORS):
            verdict = await self._judge(task, held_out, patch, command)
            write_atomic(file, msgspec.json.encode(verdict) + b"\n")
        if verdict.version > VERSION:
            raise UsageError(f"{file} is of version {verdict.version}. Upgrade jumar, or give another --out.")
        return verdict

    async def _judge(self, task: BatchTask, held_out: HeldOutTests, patch: str, command: str) -> PatchVerdict:
        async with clean_copy(task, self._options) as copy:
            # The patch may not change the tests or the runner's settings, and any that it adds are removed.
            protected = PathPatterns(TEST_GLOBS + SETUP_GLOBS)
            paths = [copy.root / path for path in protected.existing(copy.root, directories=False)]
            original = {path: path.read_bytes() for path in paths if path.is_file()}
            try:
                copy.apply(patch)
            except UsageError as error:
                return PatchVerdict(False, str(error))
            patched = {copy.root / path for path in protected.existing(copy.root, directories=False)}
            for added in patched.difference(paths):
                added.unlink()
            for path, data in original.items():
                if not path.is_file() or path.read_bytes() != data:
                    return PatchVerdict(False, f"The patch changes {path.relative_to(copy.root)}.")
            if held_out.patch:
                copy.apply(held_out.patch)
            if held_out.files:
                copy.overlay(held_out.files)
            failure = _failure(await copy.run(command), held_out)
        return PatchVerdict(failure is None, failure or "The held-out tests pass.")


def _files(held_out: HeldOutTests) -> dict[str, bytes]:
    directory = Path(held_out.files)
    found = sorted(filter(Path.is_file, directory.rglob("*"))) if held_out.files else []
    return {file.relative_to(directory).as_posix(): file.read_bytes() for file in found}


def _failure(run: CheckRun, held_out: HeldOutTests) -> str | None:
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
    if pipeline_failed(run.stages):
        return "A stage of the tests' pipeline failed."
    if run.report and not run.ids("passed"):
        return "No test ran."
    tests = PathPatterns(TEST_GLOBS)
    if not hidden and any(path in tests for path in files) and any(test.file for test in run.tests):
        return "The held-out tests did not run."
    return None
