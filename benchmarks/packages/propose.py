"""Finds lines to break, for a new entry of packages.toml. jumar takes no part in it."""

import json
import random
import re

from package import Package

MUTATIONS = {" === ": " !== ", " == ": " != ", " < ": " <= ", " > ": " >= ", " + 1": " + 2", " - 1": " - 2"}
NOT_CODE = re.compile(r"#|//|/?\*|>>>|(debug_)?assert")
MAX_TRIES = 12
MAX_PROPOSALS = 3
TIMED_OUT = (124, 137)


def propose(package: Package) -> None:
    """Print mutations of the package's file that make its tests fail, each with the end of the output."""
    package.reset()
    limit = 3 * package.require(package.test).seconds + 10
    found = 0
    for old, new in _mutations(package.read())[:MAX_TRIES]:
        package.reset(old, new)
        finished = package.run(package.test, limit=limit)
        if finished.exit_code in (0, *TIMED_OUT):
            continue
        print(f"\n# {package.name}")
        for key, value in {"file": package.file, "old": old, "new": new}.items():
            print(f"{key} = {json.dumps(value)}")
        lines = finished.output.strip().splitlines()
        print(
            f"# {len(lines)} lines of output, ending:", *(f"# {line[:150]}" for line in lines[-12:]), sep="\n"
        )
        found += 1
        if found == MAX_PROPOSALS:
            break
    package.reset()
    if not found:
        print(f"No mutation that was tried in {package.file} makes the tests fail. Try another file.")


def _mutations(text: str) -> list[tuple[str, str]]:
    """Pairs of a line and its mutation, in a repeatable random order."""
    lines = [line.strip() for line in text.splitlines()]
    pairs = [
        (line, line.replace(old, new, 1))
        for line in lines
        for old, new in MUTATIONS.items()
        if old in line and not NOT_CODE.match(line)
    ]
    random.Random(0).shuffle(pairs)
    return [(old, new) for old, new in pairs if text.count(old) == 1 and new not in text]
