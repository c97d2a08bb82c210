"""Collects a check's results from the probes' records, its output and the JUnit reports that it wrote.

A probe writes one JSON Lines file for each run of a runner. The first line names the runner, and may give its
`command`. Each later line gives the state of one test, and replaces earlier lines with its key. A test is
written as `running` before it starts, so a runner that dies leaves the culprit named. A line with `partial`
says that the runner stopped early.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from jumar.core.types.checks import RunnerCommand, TestReport, TestResult
from jumar.util.text import clean_output, replace_surrogates, shorten
from jumar.verify import untrusted_files
from jumar.verify.ecosystems import ECOSYSTEMS
from jumar.verify.ecosystems.base import OutputReader
from jumar.verify.ecosystems.parsing import relative_file, unfinished_test
from jumar.verify.execution.junit import read_junit
from jumar.verify.untrusted_files import find_files, text_blocks, text_lines

_MAX_TRACE_CHARS = 4000
_MAX_MESSAGE_CHARS = 1000
_MAX_MESSAGE_LINES = 12
_MAX_ID_CHARS = 1000
_READERS = [reader for ecosystem in ECOSYSTEMS for reader in ecosystem.readers]
_PROBED_RUNNERS = {name: joiner for each in ECOSYSTEMS for name, joiner in each.probed_runners.items()}
_MAX_TOTAL_BYTES = 2 * untrusted_files.MAX_FILE_BYTES
_MAX_COMMAND_BYTES = 20_000


def read_results(root: Path, scratch: Path, output: Path, written: Sequence[Path]) -> TestReport | None:
    """Return None if no runner was recognised, and a report without tests if one ran and found none."""
    recorded = list(_from_probes(root, scratch))
    # Beside a probed runner, go's or cargo's lines may be only what some test printed.
    readers = [reader for reader in _READERS if not reader.fallback]
    if recorded:
        readers = [reader for reader in readers if not reader.manifest or find_files(root, reader.manifest)]
    reports = [*recorded, *_from_output(root, output, readers)]
    reports += _from_junit(root, written, reports)
    if not reports:
        reports += _from_output(root, output, [reader for reader in _READERS if reader.fallback])
    return _merge(reports) if reports else None


def _from_output(root: Path, output: Path, readers: Sequence[OutputReader]) -> Iterator[TestReport]:
    """Run each reader whose marker is in the output. Searching for markers is much faster than parsing."""
    seen: set[re.Pattern[str]] = set()
    for block in text_blocks(output) if readers else ():
        seen.update(reader.marker for reader in readers if reader.marker.search(f"\n{block}\n"))
    for reader in readers:
        if reader.marker in seen and (report := reader.read(text_lines(output), root)):
            yield report


def _from_junit(root: Path, written: Sequence[Path], known: list[TestReport]) -> list[TestReport]:
    names = {_last_word(test) for report in known for test in report.tests}
    reports = []
    for path in sorted(path for path in written if path.suffix.lower() == ".xml"):
        tests = read_junit(root, path)
        if tests is not None and not (known and _is_duplicate(tests, names, known)):
            reports.append(TestReport("junit", tuple(tests)))
    return reports


def _is_duplicate(tests: list[TestResult], names: set[str], known: list[TestReport]) -> bool:
    """Whether a JUnit report describes a run that was already read, as the user's --junitxml does."""
    if tests and any(tests[0].id.startswith(f"{report.runner} > ") for report in known):
        return True
    return 2 * sum(_last_word(test) in names for test in tests) >= len(tests)


def _last_word(test: TestResult) -> str:
    return re.split(r"[\s.:/]", test.id)[-1]


def _merge(reports: Sequence[TestReport]) -> TestReport:
    """Combine all the runs of a command into one report. A repeated id gets a counter."""
    tests: dict[str, TestResult] = {}
    repeats: Counter[str] = Counter()
    for report in reports:
        for test in map(_sanitize, report.tests):
            unique = test.id
            while unique in tests:
                repeats[test.id] += 1
                unique = f"{test.id} #{repeats[test.id] + 1}"
            tests[unique] = replace(test, id=unique)
    runners = "+".join(dict.fromkeys(report.runner for report in reports))
    partial = any(report.partial for report in reports)
    commands = tuple(command for report in reports for command in report.commands)
    return TestReport(runners, tuple(tests.values()), partial, commands)


def _sanitize(test: TestResult) -> TestResult:
    """Cap a result's texts, and make them safe to store."""
    message = "\n".join(_plain(test.message).split("\n")[:_MAX_MESSAGE_LINES]).rstrip()
    trace = _plain(test.trace)
    return replace(
        test,
        id=shorten(replace_surrogates(test.id), _MAX_ID_CHARS),
        file=replace_surrogates(test.file),
        message=shorten(message, _MAX_MESSAGE_CHARS),
        trace=trace if len(trace) <= _MAX_TRACE_CHARS else "…" + trace[1 - _MAX_TRACE_CHARS :],
    )


def _plain(text: str) -> str:
    return clean_output(replace_surrogates(text).encode()).strip() if text else ""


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


def _from_probes(root: Path, scratch: Path) -> Iterator[TestReport]:
    """Yield a report for each run, in the order in which the runs began."""
    bytes_left = _MAX_TOTAL_BYTES
    for entry in untrusted_files.list_entries(scratch):
        if not entry.name.endswith(".jsonl"):
            continue
        runner = ""
        latest: dict[str, _ProbeRecord] = {}
        for line in untrusted_files.lines_beneath(scratch, Path(entry.name)):
            bytes_left -= len(line) + 100  # so that a flood of short lines ends too
            if bytes_left < 0:
                overflow = TestResult("test results", "failed", message="too many results to read")
                yield TestReport(runner if runner in _PROBED_RUNNERS else "unknown", (overflow,))
                return
            if record := _parse_record(line):
                runner = runner or record.runner
                latest[record.key] = record
        if runner in _PROBED_RUNNERS:
            yield _probe_report(root, runner, list(latest.values()))


def _probe_report(root: Path, runner: str, records: list[_ProbeRecord]) -> TestReport:
    commands = []
    command = records[0].command
    if command and len(msgspec.json.encode(command)) <= _MAX_COMMAND_BYTES:
        files = {relative_file(root, file) for file in {record.file for record in records}} - {""}
        commands.append(replace(command, runner=runner, files=tuple(sorted(files))))
    partial = any(record.partial for record in records)
    return TestReport(runner, tuple(_probe_results(root, runner, records)), partial, tuple(commands))


def _parse_record(line: bytes) -> _ProbeRecord | None:
    try:
        # Not msgspec's decoder, which refuses the lone surrogates that a test's name or message may hold.
        return msgspec.convert(replace_surrogates(json.loads(line)), _ProbeRecord)
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None


def _probe_results(root: Path, runner: str, records: list[_ProbeRecord]) -> Iterator[TestResult]:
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
