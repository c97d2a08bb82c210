"""Break one line in real packages, and see whether `jumar fix` tells a true fix from a false claim."""

import argparse
import dataclasses
import json
import os
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "peers"))

from package import InvalidCase, Package, load  # noqa: E402
from propose import propose  # noqa: E402
from report import markdown  # noqa: E402
from trial import leave_the_network  # noqa: E402
from trials import measure  # noqa: E402


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="packages or sets (default: all)")
    parser.add_argument("--jumar", default="jumar", help="the executable to measure (default: from PATH)")
    parser.add_argument("--work", type=Path, required=True, help="where packages are installed and kept")
    parser.add_argument("--json", type=Path, help="where to write the results (default: WORK/results.json)")
    parser.add_argument("--time", action="store_true", help="also time `fix` against a plain run")
    parser.add_argument("--rounds", type=int, default=3, help="how often --time runs each (default: 3)")
    parser.add_argument("--propose", metavar="FILE", help="find lines to break in this file of one package")
    parser.add_argument("--install-only", action="store_true", help="stop after installing")
    parser.add_argument("--installed", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def select(packages: list[Package], names: list[str]) -> list[Package]:
    unknown = set(names) - {word for package in packages for word in (package.name, package.set)}
    if unknown:
        raise SystemExit(f"packages.toml has no package or set named {', '.join(sorted(unknown))}.")
    return [package for package in packages if not names or package.name in names or package.set in names]


def install(packages: list[Package]) -> None:
    """Try them all, so that one run shows every failure."""
    failed = []
    for package in packages:
        try:
            package.ensure_installed()
        except InvalidCase as error:
            print(f"{package.name}: {error}", file=sys.stderr)
            failed.append(package.name)
    if failed:
        raise SystemExit(f"Could not install {', '.join(failed)}.")


def benchmark(packages: list[Package], arguments: argparse.Namespace) -> None:
    jumar = shutil.which(arguments.jumar)
    if not jumar:
        raise SystemExit(f"{arguments.jumar} was not found. Name the executable with --jumar.")
    results, invalid = [], []
    for package in packages:
        try:
            result = measure(package, os.path.abspath(jumar), arguments.rounds if arguments.time else 0)
        except InvalidCase as error:
            print(f"{package.name}: {error}", file=sys.stderr)
            invalid.append(package.name)
            continue
        print(f"{package.name}: {result.with_fix.verdict}. {result.with_fix.reason}", file=sys.stderr)
        results.append(result)
        text = json.dumps([dataclasses.asdict(each) for each in results], indent=2)
        (arguments.json or arguments.work / "results.json").write_text(text)
    print(markdown(results))
    if invalid:
        raise SystemExit(f"Not measured, because the case does not hold outside jumar: {', '.join(invalid)}.")


def main() -> None:
    arguments = parse_arguments()
    packages = select(load(HERE / "packages.toml", arguments.work.resolve()), arguments.names)
    if arguments.propose and len(packages) != 1:
        raise SystemExit("--propose takes one package.")
    if not arguments.installed:
        install(packages)
    if arguments.install_only:
        return
    leave_the_network("--installed")
    if not arguments.propose:
        benchmark(packages, arguments)
        return
    try:
        propose(dataclasses.replace(packages[0], file=arguments.propose))
    except (InvalidCase, FileNotFoundError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
