import json
import os
import tracemalloc

import pathspec

from jumar.verify.ecosystems import SETUP_GLOBS
from jumar.verify.execution.environment import instrument

RECORDS = b'{"runner": "unittest"}\n{"key": "1", "name": "a", "status": "passed"}\n'


def test_links_and_pipes_are_not_read(checkout):
    outside = checkout.directory / "outside"
    outside.mkdir()
    (outside / "1.jsonl").write_bytes(RECORDS)
    (outside / "report.xml").write_text('<testsuite><testcase name="a"/></testsuite>')
    (checkout.scratch / "1.jsonl").symlink_to(outside / "1.jsonl")
    (checkout.root / "link.xml").symlink_to(outside / "report.xml")
    (checkout.root / "linked").symlink_to(outside)
    os.mkfifo(checkout.scratch / "2.jsonl")
    os.mkfifo(checkout.root / "pipe.xml")
    names = ["link.xml", "linked/report.xml", "pipe.xml", "gone.xml", "../outside/report.xml"]
    assert checkout.read(written=[checkout.root / name for name in names]) is None


def test_garbage_between_records_is_passed_over(checkout):
    last = {
        "key": "2",
        "name": "b\ud800",
        "status": "failed",
        "message": "m" * 9000,
        "trace": "t" * 9000 + "!",
    }
    garbage = [
        b"\xff\xfe",
        b"[" * 100_000,
        b"7",
        b'{"key": 1}',
        b'{"key": "1", "status": "odd"}',
        b"x" * 10**6,
    ]
    lines = [*garbage, json.dumps(last).encode(), b'{"key": "3", "na']
    (checkout.scratch / "1.jsonl").write_bytes(RECORDS + b"\n".join(lines))
    assert checkout.read() == {"a": "passed", "b\ufffd": "failed"}
    failed = checkout.report.tests[1]
    assert (len(failed.message), len(failed.trace), failed.trace[-1]) == (1000, 4000, "!")


def test_large_output_is_streamed(checkout):
    flood = b"again\n" * 100_000 + b"\xff" * 6_000_000
    output = b"=== RUN   TestA\n" + flood + b"\n--- PASS: TestA (0.00s)\nok  \tshop\t0.1s\n"
    tracemalloc.start()
    try:
        assert checkout.read(output) == {"shop.TestA": "passed"}
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_the_users_variables_are_extended(checkout):
    theirs = {"PYTHONPATH": "lib", "NODE_OPTIONS": "--no-warnings", "GOFLAGS": "-race", "PATH": "/usr/bin"}
    extra = instrument("make test", checkout.root, checkout.scratch, theirs)
    assert "PATH" not in extra
    assert all(theirs[name] in extra[name] for name in ("PYTHONPATH", "NODE_OPTIONS", "GOFLAGS"))


def test_saved_go_flags_are_kept(checkout):
    checkout.write({".config/go/env": "GOPROXY=off\nGOFLAGS=-tags=unit\n"})
    extra = instrument("go test", checkout.root, checkout.scratch, {"HOME": str(checkout.root)})
    assert extra["GOFLAGS"].startswith("-tags=unit ")


def test_runner_config_is_found_at_any_depth():
    spec = pathspec.GitIgnoreSpec.from_lines(SETUP_GLOBS)
    config = ["conftest.py", "a/b/conftest.py", "x.pth", "web/jest.config.ts", "sub/.cargo/config.toml"]
    assert list(spec.match_files([*config, "pyproject.toml", "package.json", "tests/test_a.py"])) == config
