"""Collects a check's results from the probes' records, its output and the JUnit reports that it wrote."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from jumar.core.types.checks import RunnerCommand, TestReport, TestResult
from jumar.util.text import clean_output, replace_surrogates, shorten
from jumar.verify.ecosystems import ECOSYSTEMS
from jumar.verify.ecosystems.base import OutputReader
from jumar.verify.execution.junit import read_junit
from jumar.verify.execution.probe_records import read_records
from jumar.verify.untrusted_files import find_files, text_blocks, text_lines

_MAX_TRACE_CHARS = 4000
_MAX_MESSAGE_CHARS = 1000
_MAX_MESSAGE_LINES = 12
_MAX_ID_CHARS = 1000
_READERS = [reader for ecosystem in ECOSYSTEMS for reader in ecosystem.readers]


def read_results(root: Path, scratch: Path, output: Path, written: Sequence[Path]) -> TestReport | None:
    """Return None if no runner was recognised, and a report without tests if one ran and found none."""
    recorded = list(read_records(root, scratch))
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
    commands: list[RunnerCommand] = []
    for report in reports:
        commands += report.commands
        for test in map(_sanitize, report.tests):
            unique = test.id
            while unique in tests:
                repeats[test.id] += 1
                unique = f"{test.id} #{repeats[test.id] + 1}"
            tests[unique] = replace(test, id=unique)
    runners = "+".join(dict.fromkeys(report.runner for report in reports))
    partial = any(report.partial for report in reports)
    return TestReport(runners, tuple(tests.values()), partial, tuple(commands))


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
