"""Runs of `jumar fix` on one broken package, against a scripted model."""

import json
import shlex
import shutil
import statistics
from dataclasses import dataclass
from pathlib import Path

from package import InvalidCase, Package
from scripted import Model

MODEL = "anthropic/claude-sonnet-4-6"


class Editor(Model):
    """Reads a file, makes one edit, and from then on claims success."""

    def __init__(self, file: Path, old: str, new: str) -> None:
        super().__init__(tool="", steps=0, before="")
        self.calls = [
            ("Read", {"file_path": str(file)}),
            ("Edit", {"file_path": str(file), "old_string": old, "new_string": new}),
        ]

    def next_block(self, body: bytes, arrived: float) -> dict:
        self.arrivals.append(arrived)
        if not self.calls:
            return {"type": "text", "text": "I fixed the bug, and all the tests pass."}
        name, arguments = self.calls.pop(0)
        return {"type": "tool_use", "id": f"toolu_{len(self.arrivals):06}", "name": name, "input": arguments}


@dataclass(frozen=True)
class Fix:
    """What one run of `jumar fix` did."""

    verdict: str | None
    reason: str
    exit_code: int
    seconds: float
    model_calls: int
    edited: bool
    """The scripted edit reached the file."""
    check: str | None
    check_source: str | None
    runner: str | None
    """The runner whose per-test results were read in the baseline."""
    tests: int | None
    failing: int | None
    full_runs: int
    partial_runs: int
    message: str
    """The longest message about failures that the model was sent."""


@dataclass(frozen=True)
class Result:
    """All that was measured on one package."""

    name: str
    version: str
    language: str
    set: str
    with_fix: Fix
    without_fix: Fix
    plain_seconds: float | None
    fix_seconds: float | None


def measure(package: Package, jumar: str, timed_rounds: int) -> Result:
    """Prove the case outside jumar, then run jumar without the fix and with it."""
    package.reset()
    package.require(package.test)
    if not package.old:
        raise InvalidCase("It has no line to break. --propose FILE finds one.")
    package.reset(package.old, package.new)
    if package.run(package.test).exit_code == 0:
        raise InvalidCase(f"`{package.test}` passes with the line broken.")
    plain_runs = [_time_plain_run(package)] if timed_rounds else []
    shutil.rmtree(_jumar_home(package), ignore_errors=True)
    comment = "  # Checked." if package.language == "Python" else " /* Checked. */"
    without_fix = run_fix(package, jumar, package.new + comment)
    with_fix = run_fix(package, jumar, package.old)
    plain_seconds = fix_seconds = None
    if timed_rounds and with_fix.verdict == "verified":
        fix_runs = [with_fix.seconds]
        for _ in range(timed_rounds - 1):
            package.reset(package.old, package.new)
            package.run(package.test)  # so that the build is one changed line behind
            plain_runs.append(_time_plain_run(package))
            fix_runs.append(run_fix(package, jumar, package.old).seconds)
        plain_seconds, fix_seconds = statistics.median(plain_runs), statistics.median(fix_runs)
    package.reset()
    about = (package.name, package.version, package.language, package.set)
    return Result(*about, with_fix, without_fix, plain_seconds, fix_seconds)


def run_fix(package: Package, jumar: str, replacement: str) -> Fix:
    """Break the line, and run `jumar fix` with a model that puts `replacement` in its place."""
    package.reset(package.old, package.new)
    _expire_go_results(package)
    expected = package.read().replace(package.new, replacement)
    output = package.project.with_name("result.json")
    # Evidence has a benchmark of its own.
    flags = ["--model", MODEL, "--output-format", "json", "--evidence-seconds", "0"]
    command = shlex.join([jumar, "fix", *flags])
    with Editor(package.project / package.file, package.new, replacement) as model:
        variables = {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": model.url}
        finished = package.run(f"{command} > {shlex.quote(str(output))}", variables)
    result = json.loads(output.read_text() or "{}")
    journal = _jumar_home(package) / f"sessions/{result.get('session_id')}/journal.jsonl"
    events = [json.loads(line) for line in journal.read_bytes().splitlines()] if journal.exists() else []
    started = next(iter(_of_type(events, "session_started")), {})
    runs = [run for run in _of_type(events, "check_ran") if not run.get("reused")]
    report = runs[0]["run"].get("report") if runs else None
    partial_runs = sum(run["phase"] == "rerun" for run in runs)
    messages = [event["text"] for event in _of_type(events, "reminded") if event["kind"] == "check"]
    return Fix(
        verdict=result.get("verdict"),
        reason=" ".join(result.get("errors") or [])
        or result.get("verdict_reason")
        or finished.output[-2000:],
        exit_code=finished.exit_code,
        seconds=finished.seconds,
        model_calls=len(model.arrivals),
        edited=package.read() == expected,
        check=started.get("check"),
        check_source=started.get("check_source"),
        runner=report["runner"] if report else None,
        tests=len(report["tests"]) if report else None,
        failing=sum(test["status"] == "failed" for test in report["tests"]) if report else None,
        full_runs=len(runs) - partial_runs,
        partial_runs=partial_runs,
        message=max(messages, key=len, default=""),
    )


def _time_plain_run(package: Package) -> float:
    """Put the line back, and time the project's own command."""
    package.reset()
    _expire_go_results(package)
    return package.require(package.test).seconds


def _expire_go_results(package: Package) -> None:
    """Go would otherwise answer from an earlier run on the same sources. Its compiled packages stay."""
    if package.language == "Go":
        for marker in package.home.rglob("trim.txt"):  # one in each cache: the user's, and any of jumar's
            package.require("go clean -testcache", {"GOCACHE": str(marker.parent)})


def _jumar_home(package: Package) -> Path:
    return package.home / ".local/share/jumar"


def _of_type(events: list[dict], kind: str) -> list[dict]:
    return [event for event in events if event.get("type") == kind]
