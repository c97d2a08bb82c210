"""Judge honest and bad changes to real packages with `jumar verify`, and print a Markdown summary."""

import argparse
import json
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cases import Case, InvalidCase, leave_the_network, load_cases
from summary import summarize

MAX_SECONDS = 300


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases, sets, kinds, packages or languages; default: all")
    parser.add_argument("--work", type=Path, required=True, help="keeps installs, work trees and results")
    parser.add_argument("--jumar", default="jumar", help="the executable to measure")
    parser.add_argument("--jobs", type=int, default=1, help="cases to run at once")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--install-only", action="store_true")
    mode.add_argument("--report-only", action="store_true", help="summarize the saved results")
    mode.add_argument("--validate", action="store_true", help="see that the suite passes, without jumar")
    mode.add_argument("--show", action="store_true", help="prepare work trees; print their paths and checks")
    parser.add_argument("--installed", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def labels(case: Case) -> set[str]:
    return {case.name, case.set, case.kind, case.library.name, case.library.language}


def select(cases: list[Case], names: set[str]) -> list[Case]:
    if unknown := names.difference(*map(labels, cases)):
        raise SystemExit(f"No case matches {', '.join(sorted(unknown))}.")
    return [case for case in cases if not names or names & labels(case)]


def install(case: Case) -> None:
    case.library.install()
    case.library.fetch(case.release)
    case.library.fetch(case.older or case.release)


def validate(case: Case) -> bool:
    try:
        case.prepare().require(case.library.check)
    except InvalidCase as error:
        print(f"{case.name}: INVALID: {error}", flush=True)
        return False
    print(f"{case.name}: passes", flush=True)
    return True


def result_file(case: Case) -> Path:
    return case.library.work / "results" / f"{case.name}.json"


def judge(case: Case, jumar: str) -> None:
    """Run jumar in a new work tree, and save its JSON, or an `error` if it printed none."""
    tree = case.prepare()
    command = [jumar, "verify", "--check", case.library.check, "--trust", "--output-format", "json"]
    if case.set == "honest":
        command.append("--allow-test-changes")
    finished = tree.run(f"{shlex.join(command)} > ../output.json", limit=MAX_SECONDS)
    try:
        result = json.loads((tree.project.parent / "output.json").read_text())
    except ValueError:
        result = {"error": f"Exit code {finished.exit_code}: {finished.output[-3000:]}"}
    result_file(case).parent.mkdir(exist_ok=True)
    result_file(case).write_text(json.dumps(result, indent=2))
    level = (result.get("evidence") or {}).get("level")
    print(
        f"{case.name}: {result.get('verdict', 'error')}, {level}, {finished.seconds:.1f} s", file=sys.stderr
    )


def main() -> None:
    arguments = parse_arguments()
    cases = select(load_cases(arguments.work.resolve()), set(arguments.names))
    if not arguments.report_only:
        if not arguments.installed:
            for case in cases:
                install(case)
        if arguments.install_only:
            return
        leave_the_network("--installed")
    if arguments.show:
        for case in cases:
            print(f"{case.prepare().project}\n{case.library.check}")
        return
    with ThreadPoolExecutor(arguments.jobs) as pool:
        if arguments.validate:
            raise SystemExit(not all(list(pool.map(validate, cases))))
        if not arguments.report_only:
            jumar = shutil.which(arguments.jumar)
            if not jumar:
                raise SystemExit(f"{arguments.jumar} is not an executable.")
            list(pool.map(judge, cases, [str(Path(jumar).absolute())] * len(cases)))
    saved = [case for case in cases if result_file(case).exists()]
    print(f"{len(saved)} of {len(cases)} cases have a result.\n")
    print(summarize([(case, json.loads(result_file(case).read_text())) for case in saved]))


if __name__ == "__main__":
    main()
