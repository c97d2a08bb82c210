"""Parses what the probes wrote: one JSON Lines file for each run of a runner.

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
from jumar.verify.ecosystems import ECOSYSTEMS
from jumar.verify.ecosystems.parsing import relative_file, unfinished_test
from jumar.verify.untrusted_files import MAX_FILE_BYTES, lines_beneath, list_entries

_PROBED_RUNNERS = {name: joiner for each in ECOSYSTEMS for name, joiner in each.probed_runners.items()}
_MAX_TOTAL_BYTES = 2 * MAX_FILE_BYTES
_MAX_COMMAND_BYTES = 20_000


class _ProbeRecord(msgspec.Struct):
    """One line of a probe's file."""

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
    """Yield a report for each run, in the order in which the runs began."""
    bytes_left = _MAX_TOTAL_BYTES
    for entry in list_entries(scratch):
        if not entry.name.endswith(".jsonl"):
            continue
        runner = ""
        latest: dict[str, _ProbeRecord] = {}
        for line in lines_beneath(scratch, Path(entry.name)):
            bytes_left -= len(line) + 100  # so that a flood of short lines ends too
            if bytes_left < 0:
                overflow = TestResult("test results", "failed", message="too many results to read")
                yield TestReport(runner if runner in _PROBED_RUNNERS else "unknown", (overflow,))
                return
            if record := _parse(line):
                runner = runner or record.runner
                latest[record.key] = record
        if runner in _PROBED_RUNNERS:
            yield _report(root, runner, list(latest.values()))


def _report(root: Path, runner: str, records: list[_ProbeRecord]) -> TestReport:
    commands = []
    command = records[0].command
    if command and len(msgspec.json.encode(command)) <= _MAX_COMMAND_BYTES:
        files = {relative_file(root, file) for file in {record.file for record in records}} - {""}
        commands.append(msgspec.structs.replace(command, runner=runner, files=tuple(sorted(files))))
    partial = any(record.partial for record in records)
    return TestReport(runner, tuple(_results(root, runner, records)), partial, tuple(commands))


def _parse(line: bytes) -> _ProbeRecord | None:
    try:
        # Not msgspec's decoder, which refuses the lone surrogates that a test's name or message may hold.
        return msgspec.convert(replace_surrogates(json.loads(line)), _ProbeRecord)
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None


def _results(root: Path, runner: str, records: list[_ProbeRecord]) -> Iterator[TestResult]:
    explained = {record.parent for record in records if record.status == "running"}
    files = {file: relative_file(root, file) for file in {record.file for record in records}}
    for record in records:
        if record.status == "absent" or (record.status == "running" and record.key in explained):
            continue
        file = files[record.file]
        test_id = record.name
        if separator := _PROBED_RUNNERS[runner]:
            test_id = separator.join(filter(None, (file or record.file, record.name)))
        test_id = test_id or f"{runner}, outside any test"
        if record.status == "running":
            yield unfinished_test(test_id, file, record.trace)
        else:
            yield TestResult(test_id, record.status, file, record.message, record.trace, record.load_error)
