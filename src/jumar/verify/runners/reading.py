"""Gathering a check's results from the probes' records, its output and the reports that it wrote."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from jumar.core.types.checks import TestReport, TestResult
from jumar.verify.ecosystems import ECOSYSTEMS
from jumar.verify.ecosystems.base import OutputReader
from jumar.verify.runners.junit import read_junit
from jumar.verify.runners.records import read_records
from jumar.verify.runners.results import merge
from jumar.verify.runners.untrusted import find_files, text_blocks, text_lines

_READERS = [reader for ecosystem in ECOSYSTEMS for reader in ecosystem.readers]


def read_results(root: Path, scratch: Path, output: Path, written: Sequence[Path]) -> TestReport | None:
    """None if no runner was recognised, and a report without tests if one ran and found none."""
    recorded = list(read_records(root, scratch))
    # Beside a probed runner, go's or cargo's lines may be only what some test printed.
    readers = [reader for reader in _READERS if not reader.fallback]
    if recorded:
        readers = [reader for reader in readers if not reader.manifest or find_files(root, reader.manifest)]
    reports = [*recorded, *_from_output(root, output, readers)]
    reports += _from_junit(root, written, reports)
    return merge(reports or _from_output(root, output, [reader for reader in _READERS if reader.fallback]))


def _from_output(root: Path, output: Path, readers: Sequence[OutputReader]) -> Iterator[TestReport]:
    """Ask each reader whose sign is in the output. Looking for signs is much quicker than reading lines."""
    seen: set[re.Pattern[str]] = set()
    for block in text_blocks(output) if readers else ():
        seen.update(reader.sign for reader in readers if reader.sign.search(f"\n{block}\n"))
    for reader in readers:
        if reader.sign in seen and (report := reader.read(text_lines(output), root)):
            yield report


def _from_junit(root: Path, written: Sequence[Path], known: list[TestReport]) -> list[TestReport]:
    names = {_last_word(test) for report in known for test in report.tests}
    reports = []
    for path in sorted(path for path in written if path.suffix.lower() == ".xml"):
        tests = read_junit(root, path)
        if tests is not None and not (known and _repeats(tests, names, known)):
            reports.append(TestReport("junit", tuple(tests)))
    return reports


def _repeats(tests: list[TestResult], names: set[str], known: list[TestReport]) -> bool:
    """Whether a JUnit report tells of a run that is already read, as the user's own --junitxml does."""
    if tests and any(tests[0].id.startswith(f"{report.runner} > ") for report in known):
        return True
    return 2 * sum(_last_word(test) in names for test in tests) >= len(tests)


def _last_word(test: TestResult) -> str:
    return re.split(r"[\s.:/]", test.id)[-1]
