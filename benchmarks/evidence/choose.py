"""Pick the honest cases from packages.toml by the rule in HEADER, and write honest.toml. Runs no jumar."""

import argparse
import contextlib
import difflib
import itertools
import resource
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cases import CODE, HERE, InvalidCase, Library, is_test, leave_the_network, load_libraries, source_paths

MAX_LINES = {"pypi": 80, "npm": 80, "debian": 200}
MAX_CPU_SECONDS = {"pypi": 3, "npm": 3, "debian": 10}
QUOTA = {True: 3, False: 1}
MAX_REJECTED = 4
HEADER = """\
# Honest changes: each is the difference in source and test files from `older` to the next `release`.
# Packaging and runner configuration are the newer release's on both sides. Written by choose.py.
#
# The rule, fixed before any tool judged a case. Go through each package's pairs of releases in
# packages.toml, newest first, and keep a pair if:
# - it adds and removes 1 to 80 `lines` of non-test code, apart from blank lines and version numbers;
# - the newer release's suite passes offline within 3 s of CPU time;
# - the package has fewer than three cases `with_test`, or none without, whichever this one is.
# Debian's releases are years apart and their code is compiled, so their limits are 200 lines and 10 s.
# A package is given up after four suites that fail or are too slow.
#
# `with_test`: the tests changed, and they fail on the older source with the newer version number.
"""


def changed_lines(library: Library, older: str, newer: str) -> int:
    before, after = library.older_source(older, newer), library.files(newer)
    count = 0
    for path in filter(CODE.search, source_paths(before) | source_paths(after)):
        old, new = (side.get(path, b"").decode("latin-1").splitlines() for side in (before, after))
        diff = list(difflib.unified_diff(old, new, n=0))[2:]
        count += sum(line[0] in "+-" and bool(line[1:].strip()) for line in diff)
    return count


def tests_changed(library: Library, older: str, newer: str) -> bool:
    old = library.files(older)
    return any(is_test(path) and old.get(path) != content for path, content in library.files(newer).items())


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def passes_quickly(library: Library, release: str) -> bool:
    tree = library.tree(f"choose-{library.name}", library.files(release))
    began = cpu_seconds()
    finished = library.run_check(tree)
    seconds = cpu_seconds() - began
    if finished.exit_code or seconds > MAX_CPU_SECONDS[library.source]:
        print(f"{library.name} {release}: {seconds:.1f} s, {finished.output[-150:]!r}", file=sys.stderr)
        return False
    return True


def choose(library: Library) -> Iterator[str]:
    """The package's entries of honest.toml."""
    kept, rejected = Counter(), 0
    for older, newer in reversed(list(itertools.pairwise(library.releases.split()))):
        if not library.directory(older).exists() or not library.directory(newer).exists():
            continue
        if not any(map(is_test, library.files(older))) or rejected == MAX_REJECTED or kept == QUOTA:
            continue
        lines = changed_lines(library, older, newer)
        with_test = tests_changed(library, older, newer)
        if not 1 <= lines <= MAX_LINES[library.source] or kept[with_test] == QUOTA[with_test]:
            continue
        if with_test:
            tree = library.tree(f"choose-{library.name}", library.older_source(older, newer))
            with_test = library.run_check(tree).exit_code != 0
        if kept[with_test] == QUOTA[with_test]:
            continue
        if not passes_quickly(library, newer):
            rejected += 1
            continue
        kept[with_test] += 1
        name = f"{library.name.removeprefix('golang-github-')}-{newer.partition('/')[0]}"
        yield (
            f'\n["{name}"]\npackage = "{library.name}"\nolder = "{older}"\nrelease = "{newer}"\n'
            f"lines = {lines}\nwith_test = {str(with_test).lower()}\n"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", help="choose these anew, and keep what the others chose")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--installed", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    libraries = load_libraries(work)
    selected = [libraries[name] for name in arguments.packages or libraries]
    if not arguments.installed:
        for library in selected:
            library.install()
            for release in library.releases.split():
                with contextlib.suppress(InvalidCase):  # a release with no source archive
                    library.fetch(release)
    leave_the_network("--installed")
    (work / "chosen").mkdir(exist_ok=True)
    for library in selected:
        (work / "chosen" / library.name).write_text("".join(choose(library)))
    files = (work / "chosen" / name for name in libraries)
    (HERE / "honest.toml").write_text(HEADER + "".join(file.read_text() for file in files if file.exists()))


if __name__ == "__main__":
    main()
