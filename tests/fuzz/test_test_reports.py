"""Whatever a check prints or writes: no reader raises, and none makes a pass from what names none."""

import itertools
import json
import re
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumar.verify.execution.results import read_results

SAMPLES = Path(__file__).parents[1] / "verify/execution/samples"
OUTPUTS = [
    *(file.read_bytes() for file in sorted(SAMPLES.glob("output/*"))),
    b"a.py::b[1] PASSED [ 50%]\na.py::c FAILED [100%]\nFAILED a.py::c - no\n= 1 failed, 1 passed in 0.1s =\n",
    b"b (a.T.b) ... ok\nc (a.T.c) ... FAIL\n\nFAIL: c (a.T.c)\nAssertionError: no\n\nRan 2 tests in 0.1s\n",
    b"# Subtest: s\n    # Subtest: b\n    ok 1 - b\n      ---\n      ...\n    # Subtest: c\n"
    b"    not ok 2 - c\n      ---\n      error: 'no'\n      ...\nnot ok 1 - s\n  ---\n  type: 'suite'\n"
    b"  ...\n# tests 2\n",
]
XML = b"""<?xml version="1.0" encoding="utf-8"?>
<testsuites><testsuite name="s" file="a.py">
<testcase classname="a.B" name="c"><failure message="no">trace</failure></testcase>
<testcase name="d" file="../x"><skipped/></testcase>
<testcase name="e" status="notrun"/>
<testcase name="f"><error><![CDATA[x]]></error><system-out>y</system-out></testcase>
</testsuite></testsuites>
"""
PASSING = re.compile(rb"\bok\b|PASS|\xe2\x9c\x93")
ODD = [
    b"\0",
    b"\xff",
    b"\r",
    b"\x1b[",
    b"\n",
    b" ",
    b"/",
    b"..",
    b"9" * 5000,
    b"\\ud800",
    b"\xef\xbb\xbf",
    b"<",
]
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@st.composite
def damaged(draw, samples):
    """One of the samples, with some of its lines lost, moved, cut or mixed with others."""
    lines = draw(st.sampled_from(samples)).split(b"\n")
    other = st.sampled_from([line for sample in samples for line in sample.split(b"\n")])
    for _ in range(draw(st.integers(0, 6))):
        at = draw(st.integers(0, len(lines)))
        line = b"".join(lines[at : at + 1])
        cut = draw(st.integers(0, len(line)))
        piece = draw(st.sampled_from(ODD) | st.binary(max_size=6) | other)
        ways = [[], [line[:cut]], [line[:cut] + piece + line[cut:]], [piece, line], [line[cut:]]]
        lines[at : at + draw(st.sampled_from([1, 1, 1, 5, 100]))] = draw(st.sampled_from(ways))
    return b"\n".join(lines)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    root, probes = (tmp_path_factory.mktemp(name) for name in ("root", "probes"))
    for name, text in {"go.mod": "module example.com/shop", "Cargo.toml": 'name = "shop"'}.items():
        (root / name).write_text(text)

    def statuses(output=b"", xml=b"", records=b""):
        for file, data in {
            probes / "output": output,
            root / "a.xml": xml,
            probes / "1.jsonl": records,
        }.items():
            file.write_bytes(data)
        report = read_results(root, probes, probes / "output", [root / "a.xml"])
        msgspec.json.encode(report)  # as the journal will
        tests = report.tests if report else ()
        assert len({test.id for test in tests}) == len(tests)
        assert not any(test.file.startswith(("/", "../")) for test in tests)
        return [test.status for test in tests]

    return statuses


@given(damaged(OUTPUTS))
def test_printed_results(read, output):
    assert read(output).count("passed") <= len(PASSING.findall(output))


@given(damaged([PASSING.sub(b"", output) for output in OUTPUTS]))
def test_printed_results_that_hold_no_pass(read, output):
    assert "passed" not in read(output) or PASSING.search(output)


@given(st.lists(st.dictionaries(st.sampled_from(["Output", "Package", "Action", "Test"]), JSON), max_size=4))
def test_go_events(read, events):
    lines = [json.dumps({"Time": ""} | event, separators=(",", ":")) for event in events]
    assert "passed" not in read("\n".join(lines).encode())


@given(st.integers(60, len(XML) - 3), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32-be"]))
def test_a_junit_report_that_is_cut_short_fails(read, length, encoding):
    statuses = read(xml=XML[:length].decode().encode(encoding))
    assert statuses[-1] == "failed" and "passed" not in statuses


@given(damaged([XML]))
def test_a_damaged_junit_report(read, xml):
    assert len(read(xml=xml)) <= xml.count(b"<testcase") + 1


FIELDS = ["runner", "key", "parent", "name", "file", "status", "message", "trace", "load_error"]
WORDS = st.sampled_from(
    ["pytest", "running", "failed", "skipped", "absent", "a", "/etc", "../a", "\0", "\ud800"]
)


@given(st.lists(st.dictionaries(st.sampled_from(FIELDS), WORDS | WORDS | JSON), max_size=5), st.binary())
def test_probe_records(read, records, tail):
    lines = map(json.dumps, [{"runner": "node"}, *records])
    assert "passed" not in read(records="\n".join(lines).encode() + tail)


def test_a_case_inside_a_case_loses_no_failure(read):
    inner = itertools.product(
        ["<failure/>", "<error/>"], ["<testcase/>", "<testsuite><testcase/></testsuite>"]
    )
    for fault, case in inner:
        assert "failed" in read(xml=f"<testsuite><testcase>{fault}{case}</testcase></testsuite>".encode())
