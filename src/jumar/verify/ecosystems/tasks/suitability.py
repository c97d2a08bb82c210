"""Decides whether the commands behind a task or a CI step make a check that can run here, offline."""

import re
from collections.abc import Sequence

from jumar.verify.ecosystems.base import Invocation
from jumar.verify.ecosystems.c.sources import COMPILER
from jumar.verify.ecosystems.project import ProjectView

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
_CONDITIONS = frozenset(["test", "[", "[["])
_BUILT_INS = frozenset(
    [
        *(":", ".", "true", "false", "echo", "printf", "exit", "set", "unset", "source", "trap", "read"),
        *("shift", "wait", "case", "for", "break", "continue", "return", "ulimit", "umask", "type"),
    ]
)
_CHORES = frozenset(["make", "just", "mkdir", "rm", "cp", "touch", "cat"])
_BUILD_TOOLS = frozenset(["ar", "ranlib", "ld", "strip", "ln"])
_PYTHON_TOOLS = re.compile(r"python[\d.]*|py\.?test|coverage|django-admin")


def _text(call: Invocation) -> str:
    return " ".join([call.program, *call.words[1:20]])


def installs(call: Invocation) -> bool:
    return bool(_INSTALLS.match(_text(call)))


def can_be_a_check(calls: Sequence[Invocation]) -> bool:
    """Whether they do more than lint or print, and end by themselves with no container or root rights."""
    working = [call for call in calls if call.program not in _BUILT_INS]
    if any(_UNSUITABLE.match(_text(call)) for call in working):
        return False
    return any(call.program not in _CHORES and not _ONLY_LINTS.match(_text(call)) for call in working)


def only_compiles(calls: Sequence[Invocation]) -> bool:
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
