"""General task runners: make and just. Their files are read, and never run.

This also decides whether the commands behind a task or a CI step make a check that can run here, offline.
"""

import re
from collections.abc import Iterator, Sequence

from jumar.verify.ecosystems import base
from jumar.verify.ecosystems.base import DetectionStrength, Expansion, Invocation, ReadFile
from jumar.verify.ecosystems.c.sources import COMPILER
from jumar.verify.ecosystems.project import ProjectView
from jumar.verify.ecosystems.shell_parser import invocations
from jumar.verify.ecosystems.tasks import just, make

MAX_RUNS = 20
_TARGETS = ("test", "tests", "check", "unittest", "unit-test", "test-unit", "unit", "runtests", "run-tests")
_INSTALLS = re.compile(
    r"(curl|wget|apt|apt-get|apk|dnf|yum|brew|rustup|uvx|pipx)\b|git (clone|submodule|fetch|pull)\b|yarn$"
    r"|(pip[\d.]*|python[\d.]* -m pip|uv|uv pip|poetry|pdm|pipenv|conda|npm|pnpm|yarn|go|cargo|gem|bundle"
    r"|composer|luarocks) (-\S+ )*(install|i|ci|add|get|sync|update|fetch|mod (download|tidy))\b"
)
_UNSUITABLE = re.compile(
    r"(docker|docker-compose|podman|vagrant|kubectl|sudo|ssh|watchexec|entr|ptw)\b|.*[ -]watch\b"
)
_ONLY_LINTS = re.compile(
    r"((uv|poetry|pdm) run |python[\d.]* -m |npx )?(ruff|flake8|black|isort|mypy|pyright|pylint|pycodestyle"
    r"|pyflakes|pre-commit|codespell|twine|eslint|prettier|tsc|gofmt|golangci-lint|staticcheck|shellcheck"
    r"|clang-format|cppcheck|go (vet|fmt)|cargo (fmt|clippy|check)|(uv|poetry) (lock|check))\b"
)
_CONDITIONS = {"test", "[", "[["}
_BUILT_INS = {
    *(":", ".", "true", "false", "echo", "printf", "exit", "set", "unset", "source", "trap", "read"),
    *("shift", "wait", "case", "for", "break", "continue", "return", "ulimit", "umask", "type"),
}
_CHORES = {"make", "just", "mkdir", "rm", "cp", "touch", "cat"}
_BUILD_TOOLS = {"ar", "ranlib", "ld", "strip", "ln"}
_PYTHON_TOOLS = re.compile(r"python[\d.]*|py\.?test|coverage|django-admin")


def _expand(call: Invocation, read: ReadFile, files: Sequence[str]) -> Expansion | None:
    if call.program in ("make", "gmake"):
        return make.expand(call, read, files)
    return just.expand(call, read, files) if call.program == "just" else None


def commands_behind(line: str, project: ProjectView) -> list[Invocation]:
    """Return the commands of a shell line, and those of the tasks that it starts."""
    found = dict.fromkeys(invocations(line))
    waiting, runs = list(found), 0
    while waiting and runs < MAX_RUNS:
        expansion = _expand(waiting.pop(), project.read, project.files)
        if expansion:
            runs += 1
            calls = [call for step in expansion.steps for call in invocations(step.line, step.directory)]
            waiting += [call for call in calls if call not in found]
            found |= dict.fromkeys(calls)
    return list(found)


def _detect(project: ProjectView) -> Iterator[base.DetectedCheck]:
    for program, names in (("make", make.NAMES), ("just", just.NAMES)):
        name = next((name for name in names if project.exists(name) and name in project.files), None)
        if name is None:
            continue
        for target in _TARGETS:
            command = f"{program} {target}"
            calls = commands_behind(command, project)
            if not can_be_a_check(calls):
                continue
            if _only_compiles(calls):
                if not any(f" -o {target} " in f"{' '.join(call.words)} " for call in calls):
                    continue
                command += f" && ./{target}"
            elif program == "make" and make.may_be_skipped(name, target, project.read, project.files):
                command = f"make -B {target}"
            # One that is not ready is the last resort: its baseline then says what is missing.
            strength = DetectionStrength.TASK if are_ready(calls, project) else DetectionStrength.GUESS
            yield base.DetectedCheck(command, name, strength)
            break


ECOSYSTEM = base.Ecosystem(
    name="tasks",
    build_tools=("make", "just"),
    detect=_detect,
    expand=_expand,
    failed_steps=(r"^g?make(?:\[\d+\])?: \*\*\* \[(?:\S+:\d+: )?([^\]]+)\]",),
)


def installs(call: Invocation) -> bool:
    return bool(_INSTALLS.match(call.first_words(20)))


def can_be_a_check(calls: Sequence[Invocation]) -> bool:
    """Whether they do more than lint or print, and end by themselves with no container or root rights."""
    working = [call for call in calls if call.program not in _BUILT_INS]
    if any(_UNSUITABLE.match(call.first_words(20)) for call in working):
        return False
    return any(not _ONLY_LINTS.match(call.first_words(20)) for call in working if call.program not in _CHORES)


def _only_compiles(calls: Sequence[Invocation]) -> bool:
    """Whether they build programs and run none, and so would pass whatever the tests say."""
    working = [call for call in calls if call.program not in _BUILT_INS | _CHORES | _BUILD_TOOLS]
    return all(COMPILER.fullmatch(call.program) for call in working)


def are_ready(calls: Sequence[Invocation], project: ProjectView) -> bool:
    """Whether they install nothing, and find their programs."""
    if any(map(installs, calls)):
        return False
    if any(call.words[:2] == ("uv", "run") for call in calls) and not project.exists(".venv"):
        return False
    # A program named by its path may be built first.
    programs = {call.words[0] for call in calls if re.fullmatch(r"[\w.+-]+", call.words[0])}
    if any(map(_PYTHON_TOOLS.fullmatch, programs)) and _needs_activation(project):
        return False
    return all(map(project.which, programs - _BUILT_INS - _CONDITIONS))


def _needs_activation(project: ProjectView) -> bool:
    """Whether a bare `python` would lack the project's packages. The Python record knows how to get them."""
    if "VIRTUAL_ENV" in project.environment:
        return False
    has_environment = any(map(project.exists, (".venv/pyvenv.cfg", "venv/pyvenv.cfg", "poetry.lock")))
    return has_environment or any(re.fullmatch(r"src/\w+/__init__\.py", path) for path in project.files)
