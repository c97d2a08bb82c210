"""Parses the output of `go test`, verbose or -json."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from jumar.core.types.checks import TestReport, TestResult, TestStatus
from jumar.verify.ecosystems.parsing import OutputExcerpt, unfinished_test
from jumar.verify.untrusted_files import find_files, read_text_beneath

MARKER = re.compile(r'\n(?:=== RUN   |(?:ok  |FAIL|\?   )\t|\{"(?:Time|ImportPath)":)')

# A test's own output may lack its last newline, so these can begin anywhere in a line.
_SWITCH = re.compile(r"=== (RUN|PAUSE|CONT|NAME) +(\S+)$")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_PACKAGE_END = re.compile(r"(ok  |FAIL|\?   )\t(\S+)(?:\t| (?=\[))(.*)")
_BUILD_HEADING = re.compile(r"# ([^\s\[]+)(?: \[.*\])?$")
_BUILD_ERROR = re.compile(r"\.(?:go|[chs]):|^\t|\bld: ")
_CRASH = re.compile(r"^(?:panic|fatal error): ", re.MULTILINE)
_STACK_START = re.compile(r"goroutine \d+ .*\]:")
_STACK_LINE = re.compile(r"\t.*|[^\s(]+\(.*\)|created by .*|")
_FRAME = re.compile(r"\t(.+\.go:\d+)(?: .*)?")
_AT = "  at "
_MAX_FRAMES = 8
_STATUSES: dict[str, TestStatus] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}


@dataclass
class _GoTest:
    """One test's status and output so far."""

    name: str
    status: TestStatus | None = None
    waiting: bool = False
    """It is parallel, and has not had its turn."""
    output: OutputExcerpt = field(default_factory=OutputExcerpt)


class _PackageOutput:
    """One package's output so far. Its name comes last."""

    def __init__(self, root: Path) -> None:
        self.tests: list[_GoTest] = []
        self.crash = ""
        """The first line of a panic."""
        self.crash_has_culprit = False
        self._root = f"{root}/"
        self._frames: list[str] | None = None
        self.output = OutputExcerpt()
        self._by_name: dict[str, _GoTest] = {}
        self._current: _GoTest | None = None

    def read(self, line: str) -> None:
        if switch := _SWITCH.search(line):
            if switch[1] == "RUN":
                self.tests.append(_GoTest(switch[2]))
                self._by_name[switch[2]] = self.tests[-1]
            self._current = self._by_name.get(switch[2])
            if self._current:
                self._current.waiting = switch[1] == "PAUSE"
        elif result := _RESULT.search(line):
            # Only a test that began has a result, and go's own line comes after any that the test printed.
            if test := self._by_name.get(result[2]):
                test.status = _STATUSES[result[1]]
                self._current = test
                self._frames, self.crash = None, ""  # the test only printed a panic
        elif _STACK_START.fullmatch(line):  # also of a panic that a server recovered from and logged
            self._frames = (self._frames if self.crash else None) or []
        elif self._frames is not None and (self.crash or _STACK_LINE.fullmatch(line)):
            self._add_frame(line, self._frames)
        elif line not in ("PASS", "FAIL") and not line.startswith(("=== ", "exit status ")):
            self._frames = None
            if _CRASH.match(line) and not self.crash:
                self.crash = line
                self.crash_has_culprit = bool(self._current and self._current.status == "failed")
            self._add(line)

    @property
    def stopped_early(self) -> bool:
        return bool(self.crash) or any(test.status is None for test in self.tests)

    def _add_frame(self, line: str, frames: list[str]) -> None:
        """Keep a stack frame if it is in the project's own code."""
        frame = _FRAME.fullmatch(line)
        if not frame:
            return
        place = frame[1].removeprefix(self._root)
        if not place.startswith(("/", "_testmain")) and place not in frames and len(frames) < _MAX_FRAMES:
            frames.append(place)
            self._add(f"{_AT}{place}")

    def _add(self, line: str) -> None:
        self.output.add(line)
        if self._current:
            self._current.output.add(line)


def read(lines: Iterable[str], root: Path) -> TestReport | None:
    files = _test_files(root)
    results: list[TestResult] = []
    packages: defaultdict[str, _PackageOutput] = defaultdict(lambda: _PackageOutput(root))
    build_errors: defaultdict[str, OutputExcerpt] = defaultdict(OutputExcerpt)
    building = ""
    ran_unnamed_tests = verbose = partial = False
    for stream, line in _streams(lines):
        package = packages[stream]
        if end := _PACKAGE_END.match(line):
            mark, name, note = end.groups()
            del packages[stream]
            if note.endswith(" failed]"):
                errors = str(build_errors.get(name) or "\n".join(map(str, build_errors.values())))
                message = "\n".join(errors.split("\n")[:3]) or note
                results.append(TestResult(name, "failed", "", message, errors, load_error=True))
                continue
            found = list(_results(name, package, files))
            if mark == "FAIL" and all(test.status != "failed" for test in found):
                text = str(package.output)
                found.append(TestResult(name, "failed", "", _message(text), text, load_error=not found))
            results += found
            partial |= package.stopped_early
            ran_unnamed_tests |= mark == "ok  " and not package.tests and "[no tests to run]" not in note
        elif not package.tests and (heading := _BUILD_HEADING.match(line)):
            building = heading[1].removesuffix("_test")
        elif building and not package.tests and (building not in build_errors or _BUILD_ERROR.search(line)):
            build_errors[building].add(line)
        else:
            package.read(line)
            verbose |= bool(package.tests)
            ran_unnamed_tests |= not package.tests and line.startswith("--- FAIL: ")
    for stream, package in packages.items():  # killed before its last line
        names = {test.name.partition("/")[0] for test in package.tests}
        likely = (name for name, functions in files.items() if names <= functions.keys())
        results += _results(stream or next(likely, ""), package, files)
        partial |= bool(package.tests)
    return None if ran_unnamed_tests and not verbose else TestReport("go", tuple(results), partial)


def _streams(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each line of text, with its package where -json, which interleaves packages, gives it."""
    for line in lines:
        if not line.startswith(('{"Time":', '{"ImportPath":')):
            yield "", line
            continue
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if "Output" in event:
            yield str(event.get("Package", "")), str(event["Output"]).rstrip("\n")


def _results(name: str, package: _PackageOutput, files: dict[str, dict[str, str]]) -> Iterator[TestResult]:
    parents = {test.name.rpartition("/")[0] for test in package.tests if test.status == "failed"}
    for test in package.tests:
        test_id = f"{name}.{test.name}".removeprefix(".")
        file = files.get(name, {}).get(test.name.partition("/")[0], "")
        if test.status in ("passed", "skipped"):
            yield TestResult(test_id, test.status, file)
        elif test.status:
            text = str(test.output)
            message = "a subtest failed" if not text and test.name in parents else _message(text)
            yield TestResult(test_id, "failed", file, message, text)
        elif not test.waiting and not package.crash_has_culprit:  # else another test crashed
            yield unfinished_test(test_id, file, str(test.output), package.crash)


def _message(output: str) -> str:
    """Return a panic with its place, or else what the test logged."""
    if crash := _CRASH.search(output):
        panic, *places = output[crash.start() :].split(f"\n{_AT}")
        return f"\n{_AT}".join([re.sub(r" \[recovered.*", "", panic.partition("\n")[0]), *places[:1]])
    return output or "failed"


def _test_files(root: Path) -> dict[str, dict[str, str]]:
    """Find the file of each test function, by package. go does not report it."""
    modules = {}
    for manifest in find_files(root, "go.mod"):
        if module := re.search(r'^module\s+"?([^\s"]+)', read_text_beneath(root, manifest), re.MULTILINE):
            modules[manifest.parent] = module[1]
    files: dict[str, dict[str, str]] = {}
    for file in find_files(root, "*_test.go"):
        if home := next((directory for directory in file.parents if directory in modules), None):
            package = "/".join((modules[home], *file.parent.relative_to(home).parts))
            source = read_text_beneath(root, file)
            functions = re.findall(r"^func ((?:Test|Example|Fuzz)\w*)\(", source, re.MULTILINE)
            files.setdefault(package, {}).update(dict.fromkeys(functions, file.as_posix()))
    return files
