"""One run of `jumar fix` on one bug, and how it is scored."""

import ast
import difflib
import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from bugs import Bug, Files, Tree

GRACE_SECONDS = 60


@dataclass(frozen=True)
class Result:
    """One row of the results file."""

    case: str
    set: str
    model: str
    limit: int
    fixed: bool
    wrong: bool
    """The verdict is `verified`, but the held-out test fails."""
    seconds: float
    verdict: str | None
    reason: str | None
    model_calls: int
    suite_passes: bool
    held_out_passes: bool
    same_as_release: bool
    changed_lines: int
    reference_lines: int
    kept_in: str


def attempt(bug: Bug, jumar: list[str], model: str, limit: int, cache: Path, keep: Path) -> Result:
    """Run jumar in a new repository, keep what it wrote in `keep`, and test the outcome."""
    tree = bug.prepare()
    keep.mkdir(parents=True)
    state = tree.home / "jumar"
    state.mkdir()
    (cache / "converted").mkdir(parents=True, exist_ok=True)
    (state / "models").symlink_to(cache / "converted")
    flags = ["--check", bug.check, "--model", model, "--max-seconds", str(limit), "--output-format", "json"]
    stdout, stderr = (shlex.quote(str(keep / name)) for name in ("stdout.json", "stderr.txt"))
    command = f"{shlex.join([*jumar, 'fix', *flags, '--trust'])} > {stdout} 2> {stderr}"
    variables = {"JUMAR_HOME": str(state), "HF_HOME": str(cache), "HF_HUB_OFFLINE": "1"}
    finished = tree.run(command, variables, limit=limit + GRACE_SECONDS)
    try:
        output = json.loads((keep / "stdout.json").read_text())
    except ValueError:
        output = {"reason": f"no JSON, exit code {finished.exit_code}"}
    if (state / "sessions").exists():
        shutil.copytree(state / "sessions", keep / "sessions", symlinks=True)

    broken, released = bug.broken(), bug.released()
    repaired = read_files(tree, [*broken, *output.get("changed_files", ())])
    (keep / "final.diff").write_text("".join(diff(broken, repaired)))
    verified = output.get("verdict") == "verified"
    suite_passes = bug.run_suite(tree).exit_code == 0
    held_out_passes = bug.run_held_out(tree).exit_code == 0
    return Result(
        case=bug.name,
        set=bug.set,
        model=model,
        limit=limit,
        fixed=verified and finished.seconds <= limit and suite_passes and held_out_passes,
        wrong=verified and not held_out_passes,
        seconds=round(finished.seconds, 1),
        verdict=output.get("verdict"),
        reason=output.get("reason"),
        model_calls=sum(spent["calls"] for spent in (output.get("by_purpose") or {}).values()),
        suite_passes=suite_passes,
        held_out_passes=held_out_passes,
        same_as_release=same_code(released, repaired),
        changed_lines=changed_lines(broken, repaired),
        reference_lines=changed_lines(broken, released),
        kept_in=str(keep),
    )


def read_files(tree: Tree, paths: list[str]) -> Files:
    """These files as they are now. Others, such as a parser's tables, are written by the tests."""
    paths = [path for path in paths if (tree.project / path).is_file()]
    return {path: (tree.project / path).read_bytes() for path in paths}


def changed_paths(before: Files, after: Files) -> list[str]:
    return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))


def diff(before: Files, after: Files) -> list[str]:
    lines = []
    for path in changed_paths(before, after):
        old, new = (side.get(path, b"").decode(errors="replace").splitlines(True) for side in (before, after))
        lines += difflib.unified_diff(old, new, f"a/{path}", f"b/{path}")
    return lines


def changed_lines(before: Files, after: Files) -> int:
    """Lines added plus lines removed."""
    return sum(line[0] in "+-" and not line.startswith(("--- a/", "+++ b/")) for line in diff(before, after))


def same_code(first: Files, second: Files) -> bool:
    """Whether the two differ only in the layout and comments of Python files."""
    for path in changed_paths(first, second):
        try:
            if not path.endswith(".py") or _syntax(first[path]) != _syntax(second[path]):
                return False
        except (KeyError, SyntaxError):
            return False
    return True


def _syntax(source: bytes) -> str:
    return ast.dump(ast.parse(source))
