"""Parses the ordinary output of `cargo test`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from jumar.core.types.checks import TestReport, TestResult, TestStatus
from jumar.verify.ecosystems.parsing import OutputExcerpt, relative_file, unfinished_test
from jumar.verify.untrusted_files import find_files, read_text_beneath

MARKER = re.compile(r"\n(?:running \d+ tests?\n|error: could not compile `)")

# These two can follow the unfinished line of a test that ended its process.
_BINARY = re.compile(
    r" {5}Running (?:unittests )?(?:(?P<source>.+\.rs) \(|`).*/(?P<crate>[\w-]+)-[0-9a-f]{16}\b"
)
_DOC_TESTS = re.compile(r" {3}Doc-tests (?P<crate>\S+)$")
_BEGINNING = re.compile(r"running (\d{1,9}) tests?$")
_TEST = re.compile(r"test (\S+|.+? \(line \d+\))(?: - should panic| - compile(?: fail)?)? \.\.\. ?(.*)")
_STATUS = re.compile(r"(ok|FAILED|ignored)(?:$|, | \()")
_SECTION = re.compile(r"---- (.+) stdout ----$")
_BUILD_FAILURE = re.compile(r"error: could not compile `([^`]+)`(?: \((.+?)\))?")
_DOC_LINE = re.compile(r" ?\(line (\d{1,9})\)$")
_STACK_FRAME = re.compile(r" *\d+: +\S| +at (?P<place>.+)")
_NOISE = ("stack backtrace:", "note: run with `RUST_BACKTRACE", "note: Some details are omitted")
_MAX_ERROR_LINES = 30
_STATUSES: dict[str, TestStatus] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


class _BinaryOutput:
    """The output of one test binary, from "running N tests" on."""

    def __init__(self, crate: str, source: str, announced: int) -> None:
        self.crate, self.source, self.announced = crate, source, announced
        self.statuses: dict[str, TestStatus | None] = {}
        self.outputs: defaultdict[str, OutputExcerpt] = defaultdict(OutputExcerpt)
        self.listing = True
        """False once the tests' captured output begins, where no line can be a result."""
        self.finished = False
        self._current = ""
        self._in_stack = False

    def read(self, line: str) -> None:
        if line.startswith("test result: "):
            self.finished = True
        elif line in ("failures:", "successes:"):
            self.listing, self._current = False, ""
        elif not self.listing and (section := _SECTION.match(line)):
            self._current = section[1]
        elif self.listing and (test := _TEST.search(line)):
            self._current = test[1]
            status = _STATUS.match(test[2])
            self.statuses[test[1]] = _STATUSES[status[1]] if status else None
        elif self.listing and line in _STATUSES and self._current and not self.statuses[self._current]:
            self.statuses[self._current] = _STATUSES[line]  # after output that was not captured
        else:
            self._add(line)

    def _add(self, line: str) -> None:
        """Keep a line of output. Backtrace frames are kept only if they are in the project's own code."""
        frame = _STACK_FRAME.match(line) if self._in_stack else None
        self._in_stack = bool(frame) or line == "stack backtrace:"
        if frame and (frame["place"] or "").startswith("./"):
            self.outputs[self._current].add(f"  at {frame['place'][2:]}")
        elif not frame and not line.startswith(_NOISE):
            self.outputs[self._current].add(line)


def read(lines: Iterable[str], root: Path) -> TestReport | None:
    runs: list[_BinaryOutput] = []
    run: _BinaryOutput | None = None
    crate = source = ""
    broken: dict[str, TestResult] = {}
    errors: list[str] = []
    in_error = stopped = False
    for line in lines:
        if heading := _BINARY.search(line) or _DOC_TESTS.search(line):
            if run and not run.finished:
                run.read(line[: heading.start()])
            run, crate = None, heading["crate"]
            source = heading.groupdict().get("source", "doc") or ""
        elif (not run or run.listing or run.finished) and (beginning := _BEGINNING.match(line)):
            run = _BinaryOutput(crate, source, int(beginning[1]))
            errors, stopped = [], False
            runs.append(run)
        elif run and not run.finished:
            run.read(line)
        elif failure := _BUILD_FAILURE.match(line):
            name = " ".join(filter(None, failure.groups()))
            text = "\n".join(errors) or line
            broken[name] = TestResult(name, "failed", "", "\n".join(text.split("\n")[:2]), text, True)
        elif ending := re.match(r"error: (?:(test|doctest) failed, to rerun|\d+ targets? failed)", line):
            stopped = bool(ending[1])  # only --no-fail-fast goes on to count the failed targets
        else:
            in_error = line.startswith("error") or (in_error and bool(line))
            if in_error and len(errors) < _MAX_ERROR_LINES:
                errors.append(line[:300])
    # --quiet prints dots for names, and --nocapture lets tests print among the results.
    if any(run.finished and len(run.statuses) != run.announced for run in runs):
        return None
    crates = _crates(root)
    partial = bool(broken) or not all(run.finished for run in runs)
    partial |= stopped and (source != "doc" or len(crates) > 1)  # a crate's doc tests come last
    results = [test for run in _in_order(runs) for test in _results(run, root, crates)]
    return TestReport("cargo", (*results, *broken.values()), partial)


def _in_order(runs: list[_BinaryOutput]) -> Iterator[_BinaryOutput]:
    """Sort doc tests by line: those of one item differ only by a counter, which must be stable."""
    for (_, source), group in groupby(runs, lambda run: (run.crate, run.source)):
        if source != "doc":
            yield from group
            continue
        first, *others = group  # since edition 2024, a crate's doc tests may run in two parts
        for other in others:
            first.statuses |= other.statuses
            first.outputs |= other.outputs
            first.finished = other.finished
        first.statuses = dict(sorted(first.statuses.items(), key=lambda item: _line_of(item[0])))
        yield first


def _line_of(doc_test: str) -> int:
    line = _DOC_LINE.search(doc_test)
    return int(line[1]) if line else 0


def _results(run: _BinaryOutput, root: Path, crates: dict[Path, str]) -> Iterator[TestResult]:
    target = " ".join(filter(None, (run.crate, run.source))) or "cargo"
    homes = [directory for directory in crates if os.path.isfile(root / directory / run.source)]
    homes = [directory for directory in homes if crates[directory] == run.crate] or homes
    for name, status in run.statuses.items():
        # A doc test is named by its line, which moves whenever the code above it does.
        test_id = f"{target}::{_DOC_LINE.sub('', name)}"
        if run.source == "doc":
            files = [directory / name.partition(" - ")[0] for directory in crates]
        else:
            files = _module_files(homes[0] / run.source, name) if len(homes) == 1 else []
        file = next((relative_file(root, str(path)) for path in files if os.path.isfile(root / path)), "")
        text = str(run.outputs.get(name, ""))
        if status is None:
            yield unfinished_test(test_id, file, text)
        elif status == "failed":
            yield TestResult(test_id, status, file, _message(text), text)
        else:
            yield TestResult(test_id, status, file)
    if not run.finished and None not in run.statuses.values():  # in parallel, a test is named only at its end
        yield unfinished_test(target)


def _message(output: str) -> str:
    """Return the panic's text and place, or else a doc test's compile error."""
    if panic := re.search(r"panicked at (?:(.*):\n)?((?s:.*?))(?:\n  at |\nnote: |\Z)", output):
        # A doc test's place is in a temporary file.
        return f"{panic[2]}\n  at {panic[1]}" if panic[1] and panic[1][0] != "/" else panic[2] or "failed"
    return output or "failed"


def _module_files(source: Path, test: str) -> list[Path]:
    """Return the files where `a::b::test` may be written, the likeliest first."""
    modules = test.split("::")[:-1]
    stems = ["/".join(modules[:depth]) for depth in range(len(modules), 0, -1)]
    return [*(source.parent / (stem + ending) for stem in stems for ending in (".rs", "/mod.rs")), source]


def _crates(root: Path) -> dict[Path, str]:
    crates = {}
    for manifest in find_files(root, "Cargo.toml"):
        name = re.search(r'^name\s*=\s*"(.+?)"', read_text_beneath(root, manifest), re.MULTILINE)
        crates[manifest.parent] = name[1].replace("-", "_") if name else ""
    return crates
