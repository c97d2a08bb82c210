"""Have `jumar fix` repair small bugs in real packages, and judge each repair with a test it never saw."""

import argparse
import dataclasses
import json
import os
import shlex
import shutil
import sys
import time
from pathlib import Path

from attempt import Result, attempt
from bugs import SETS, Bug, InvalidCase, leave_the_network, load_bugs

LIMITS = {"tuning": 120, "held_out": 120, "upstream": 180}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--work", type=Path, required=True, help="keeps installs, trees and each run's output"
    )
    parser.add_argument("--set", action="append", choices=SETS, help="repeatable; default: all")
    parser.add_argument("--only", action="append", metavar="TEXT", help="cases with TEXT in their name")
    parser.add_argument("--model", help="passed to jumar; a local model must be in the cache already")
    parser.add_argument(
        "--cache", type=Path, help="HF_HOME, also for converted models (default: WORK/models)"
    )
    parser.add_argument("--limit", type=int, metavar="SECONDS", help="default: 120, and 180 for upstream")
    parser.add_argument("--jumar", metavar="COMMAND", help="default: the jumar beside this Python")
    parser.add_argument(
        "--results", type=Path, help="gains a JSON row per case (default: WORK/results.jsonl)"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--install", action="store_true", help="only download and install")
    mode.add_argument("--validate", action="store_true", help="prove the cases, without jumar")
    mode.add_argument("--prepare", action="store_true", help="only build the trees, and print their paths")
    parser.add_argument("--installed", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not (arguments.model or arguments.install or arguments.validate or arguments.prepare):
        parser.error("name a model with --model")
    return arguments


def validate(bug: Bug) -> bool:
    try:
        print(f"{bug.name}: valid, {bug.validate()}", flush=True)
    except InvalidCase as error:
        print(f"{bug.name}: INVALID: {error}", flush=True)
        return False
    return True


def jumar_command(text: str | None) -> list[str]:
    program, *rest = shlex.split(text) if text else [str(Path(sys.executable).with_name("jumar"))]
    found = shutil.which(program)
    if not found:
        raise SystemExit(f"{program} is not an executable. Name one with --jumar.")
    return [os.path.abspath(found), *rest]


def describe(result: Result) -> str:
    parts = [
        "fixed" if result.fixed else "not fixed",
        f"{result.seconds:.0f} s",
        f"{result.verdict} ({result.reason})",
        f"{result.model_calls} model calls",
        f"{result.changed_lines} lines changed (reference: {result.reference_lines})",
    ]
    if result.same_as_release:
        parts.append("same as the release")
    if result.wrong:
        parts.append("WRONG: the held-out test fails")
    return f"{result.case}: {', '.join(parts)}"


def totals(results: list[Result]) -> str:
    fixed = [result for result in results if result.fixed]
    text = f"{len(fixed)} of {len(results)} fixed, {sum(result.wrong for result in results)} wrong."
    if not fixed:
        return text
    same = sum(result.same_as_release for result in fixed)
    small = sum(result.changed_lines <= 2 * result.reference_lines for result in fixed)
    return (
        f"{text} Of the fixed, {same} equal the release, and {small} ({small / len(fixed):.0%})"
        " change at most twice the reference's lines."
    )


def benchmark(bugs: list[Bug], work: Path, arguments: argparse.Namespace) -> None:
    jumar = jumar_command(arguments.jumar)
    cache = (arguments.cache or work / "models").resolve()
    keep = work / "runs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    results = []
    for bug in bugs:
        limit = arguments.limit or LIMITS[bug.set]
        result = attempt(bug, jumar, arguments.model, limit, cache, keep / bug.name)
        results.append(result)
        print(describe(result), flush=True)
        with (arguments.results or work / "results.jsonl").open("a") as file:
            print(json.dumps(dataclasses.asdict(result)), file=file)
    for name in dict.fromkeys(result.set for result in results):
        print(f"{name}: {totals([result for result in results if result.set == name])}")
    print(f"Output, journals and diffs: {keep}")


def main() -> None:
    arguments = parse_arguments()
    work = arguments.work.resolve()
    bugs = load_bugs(work, arguments.set or list(SETS))
    bugs = [bug for bug in bugs if any(text in bug.name for text in arguments.only or [""])]
    if not bugs:
        raise SystemExit("No case matches --set and --only.")
    if not arguments.installed:
        for bug in bugs:
            bug.install()
    if arguments.install:
        return
    leave_the_network("--installed")
    if arguments.validate:
        valid = [validate(bug) for bug in bugs]
        raise SystemExit(not all(valid))
    if arguments.prepare:
        for bug in bugs:
            print(bug.prepare().project)
        return
    benchmark(bugs, work, arguments)


if __name__ == "__main__":
    try:
        main()
    except InvalidCase as error:
        raise SystemExit(str(error)) from None
