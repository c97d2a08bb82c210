"""Parses JUnit XML, as Maven, Gradle, vitest and many others write it."""

import os
import re
from pathlib import Path
from xml.parsers import expat

from msgspec.structs import replace

from jumar.core.types.checks import TestResult
from jumar.util.encoding import BYTE_ORDER_MARKS, decode
from jumar.util.text import replace_surrogates
from jumar.verify.ecosystems.parsing import OutputExcerpt, relative_file
from jumar.verify.untrusted_files import MAX_FILE_BYTES, read_beneath

_HEAD_SIZE = 16 * 1024
_MAX_SUITE_DEPTH = 50
_ROOT_ELEMENT = re.compile(r"<(?:!DOCTYPE\s+)?([^\s?!/>]+)")
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
# XML forbids these, but reporters copy them from coloured output.
_FORBIDDEN = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#(?:0|27|x0|x1[bB]);")
_UNMARKED_ENCODINGS = {
    b"<\0\0\0": "utf-32-le",
    b"\0\0\0<": "utf-32-be",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}
_FRAMEWORK_FRAME = re.compile(
    r"\s+at (?:app//)?(?:javax?|jdk|sun|com\.sun|worker|org\.(?:junit|testng|gradle|apache\.maven))[./]"
)
_JVM_SOURCES = ("src/test/java/{}.java", "src/test/kotlin/{}.kt")


def read_junit(root: Path, path: Path) -> list[TestResult] | None:
    """Return a file's results, or None if it is not JUnit XML. A broken report ends in a failed result."""
    head = re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", _decode(read_beneath(root, path, _HEAD_SIZE)))
    element = _ROOT_ELEMENT.search(head)
    if not element or element[1] not in ("testsuite", "testsuites"):
        return None
    file = relative_file(root, str(path))
    cases = _JUnitHandler(root, Path(file).parent)
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = cases.start
    parser.EndElementHandler = cases.end
    parser.CharacterDataHandler = cases.text
    parser.EntityDeclHandler = _refuse_entities
    try:
        parser.Parse(_FORBIDDEN.sub("", _decode(read_beneath(root, path, MAX_FILE_BYTES))).lstrip(), True)
    except (expat.ExpatError, ValueError) as error:
        message = f"cannot read this report to its end: {error}"
        cases.results.append(TestResult(file, "failed", message=message, load_error=True))
    return cases.results


def _decode(data: bytes) -> str:
    if data.startswith(tuple(mark for mark, _ in BYTE_ORDER_MARKS)):
        return decode(data)
    for start, encoding in _UNMARKED_ENCODINGS.items():
        if data.startswith(start):
            return data.decode(encoding, "replace")
    declared = _DECLARED_ENCODING.match(data)
    try:
        text = str(replace_surrogates(data.decode(declared[1].decode(), "replace"))) if declared else ""
    except (LookupError, ValueError):
        text = ""
    return text if text.lstrip().startswith("<?xml") else decode(data)


def _refuse_entities(*declaration: object) -> None:
    raise ValueError("it declares an XML entity")


class _JUnitHandler:
    """Collects test results from expat's callbacks."""

    def __init__(self, root: Path, directory: Path) -> None:
        self.results: list[TestResult] = []
        self._root = root
        self._directories = (directory, *directory.parents)
        self._suites: list[dict[str, str]] = []
        self._case: TestResult | None = None
        self._trace: OutputExcerpt | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "testsuite":
            self._suites.append(attributes)
            if len(self._suites) > _MAX_SUITE_DEPTH:
                raise ValueError("its suites nest too deeply")
        elif tag == "testcase":
            if self._case:  # a subtest, which must not take the place of the test that holds it
                self.results.append(self._case)
            scopes = [*(suite.get("name", "") for suite in self._suites), attributes.get("classname", "")]
            unique_scopes = dict.fromkeys(scope[:300] for scope in scopes if scope)
            names = [*unique_scopes, attributes.get("name", "")]
            ran = attributes.get("status") not in ("notrun", "disabled", "skipped")
            self._case = TestResult(" > ".join(names), "passed" if ran else "skipped", self._file(attributes))
        elif self._case and self._case.status != "failed":
            if tag in ("failure", "error"):
                self._case = replace(self._case, status="failed", message=attributes.get("message", ""))
                self._trace = OutputExcerpt()
            elif tag == "skipped":
                self._case = replace(self._case, status="skipped")

    def text(self, text: str) -> None:
        if self._trace:
            for line in text.split("\n"):
                if not _FRAMEWORK_FRAME.match(line):
                    self._trace.add(line)

    def end(self, tag: str) -> None:
        if tag == "testsuite":
            self._suites.pop()
        elif self._case and self._trace:
            trace, self._trace = str(self._trace), None
            self._case = replace(self._case, trace=trace, message=self._case.message or trace.split("\n")[0])
        elif self._case and tag == "testcase":
            self.results.append(self._case)
            self._case = None

    def _file(self, case: dict[str, str]) -> str:
        """Find a test's file. Paths in a report start from its module, which is some directory above it."""
        suite = self._suites[-1] if self._suites else {}
        classname = case.get("classname", "")
        jvm_class = classname.partition("$")[0].replace(".", "/")
        names = [case.get("file"), suite.get("file"), classname]
        names += [path.format(jvm_class) for path in _JVM_SOURCES]
        paths = (directory / name for name in names if name for directory in self._directories)
        found = next((path for path in paths if os.path.isfile(self._root / path)), None)
        return relative_file(self._root, str(found or case.get("file", "")))
