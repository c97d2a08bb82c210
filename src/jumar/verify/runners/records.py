"""Reading what the probes wrote: one JSON Lines file for each run of a runner.

The first line names the runner. Each later line gives the state of one test, and replaces earlier lines
with its key. A test is written as `running` before it starts, so a runner that dies leaves the culprit named.
The first line may also give the runner's `command`, and a line with `partial` says that it stopped early.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from jumar.core.types.checks import RunnerCommand, TestReport, TestResult
from jumar.util.text import replace_surrogates
from jumar.verify.runners.results import DID_NOT_FINISH, relative_file
from jumar.verify.runners.untrusted import FILE_LIMIT, entries, lines_beneath

_NAME_SEPARATORS = {
    "pytest": "::",
    **dict.fromkeys(("node", "jest", "vitest", "mocha", "ava", "tape"), " > "),
}
_RUNNERS = (*_NAME_SEPARATORS, "unittest", "doctest")
_TOTAL_LIMIT = 2 * FILE_LIMIT
_MAX_COMMAND_BYTES = 20_000


class _Record(msgspec.Struct):
    runner: str = ""
    key: str = ""
    parent: str = ""
    """The key of the suite, file or run that holds the test."""
    name: str = ""
    file: str = ""
    status: Literal["running", "passed", "failed", "skipped", "absent"] = "absent"
    message: str = ""
    trace: str = ""
    load_error: bool = False
    partial: bool = False
    command: RunnerCommand | None = None


def read_records(root: Path, scratch: Path) -> Iterator[TestReport]:
    """A report for each run, in the order in which they began."""
    room = _TOTAL_LIMIT
    for entry in entries(scratch):
        if not entry.name.endswith(".jsonl"):
            continue
        runner = ""
        latest: dict[str, _Record] = {}
        for line in lines_beneath(scratch, Path(entry.name)):
            room -= len(line) + 100  # so that a flood of short lines ends too
            if room < 0:
                cut = TestResult("test results", "failed", message="too many results to read")
                yield TestReport(runner if runner in _RUNNERS else "unknown", (cut,))
                return
            if record := _parse(line):
                runner = runner or record.runner
                latest[record.key] = record
        if runner in _RUNNERS:
            yield _report(root, runner, list(latest.values()))


def _report(root: Path, runner: str, records: list[_Record]) -> TestReport:
    commands = []
    command = records[0].command
    if command and len(msgspec.json.encode(command)) <= _MAX_COMMAND_BYTES:
        files = {relative_file(root, file) for file in {record.file for record in records}} - {""}
        commands.append(msgspec.structs.replace(command, runner=runner, files=tuple(sorted(files))))
    partial = any(record.partial for record in records)
    return TestReport(runner, tuple(_results(root, runner, records)), partial, tuple(commands))


def _parse(line: bytes) -> _Record | None:
    try:
        # Not msgspec's decoder, which refuses the lone surrogates that a test's name or message may hold.
        return msgspec.convert(replace_surrogates(json.loads(line)), _Record)
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None


def _results(root: Path, runner: str, records: list[_Record]) -> Iterator[TestResult]:
    explained = {record.parent for record in records if record.status == "running"}
    files = {file: relative_file(root, file) for file in {record.file for record in records}}
    for record in records:
        if record.status == "absent" or (record.status == "running" and record.key in explained):
            continue
        file = files[record.file]
        test_id = record.name
        if runner in _NAME_SEPARATORS:
            test_id = _NAME_SEPARATORS[runner].join(filter(None, (file or record.file, record.name)))
        test_id = test_id or f"{runner}, outside any test"
        if record.status == "running":
            yield TestResult(test_id, "failed", file, DID_NOT_FINISH, record.trace)
        else:
            yield TestResult(test_id, record.status, file, record.message, record.trace, record.load_error)
