"""Finds what a check really runs: the tasks, scripts and test sources behind its command. Nothing is run.

A script that the check reaches may be part of the check, or the program under test. `_is_setup` decides.
"""

import fnmatch
import posixpath
import re
import time
from collections.abc import Mapping, Sequence, Set
from typing import Literal

from msgspec import Struct

from jumar.util.patterns import PathPatterns
from jumar.verify.ecosystems import BUILD_TOOLS, ECOSYSTEMS, TEST_GLOBS, TEST_PROGRAMS
from jumar.verify.ecosystems.base import Expansion, Invocation, ReadFile
from jumar.verify.ecosystems.project import join_path
from jumar.verify.ecosystems.shell_parser import SHELL, invocations

MAX_DEPTH = 20
MAX_CPU_SECONDS = 10
MAX_SCRIPT_CHARS = 100_000

_INTERPRETER = re.compile(r"(python|pypy)[\d.]*|node|tsx|ts-node|ruby|perl|php|lua|bats")
_RUNS_NO_FILE = ("-m", "-c", "-e", "-p", "--eval", "--test", "--check")
_OPTIONS_WITH_VALUE = ("-W", "-X", "-r", "--require", "--import", "--loader")
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh")
_SHELL_SHEBANG = re.compile(r"#!.{0,80}\b(ba|z|da|k|a)?sh\b")
_SCRIPT_DIRNAME = re.compile(
    r"""(\$\(|`)dirname (-- )?"?\$\{?(0|BASH_SOURCE(\[0\])?)\}?"?[)`]|\$\{(0|BASH_SOURCE(\[0\])?)%/\*\}"""
)
_RUNNER_NAME = re.compile(r"run([-_]?(all|tests?|suites?))*|(test[-_]?)?(runner|harness)")
_CHECK_NAME = re.compile(r"(.*[-_.])?(run|unit|self)?tests?([-_.].*)?|(run[-_]?)?(checks?|ci|lint|verify)")
_TEST_RUNNER = re.compile(
    rf"\b({TEST_PROGRAMS}|tox|nox)\b|^node .*--test\b|^({BUILD_TOOLS}) (\S+ ){{0,5}}(test|check)\b"
)
_IMPORTS_TEST_RUNNER = re.compile(r"""(?m)^(import|from) (pytest|unittest)\b|['"]node:test['"]""")
_TOOL_DIRS = ("scripts", "script", "ci", ".ci", ".github", "tools", "hack", "build-aux")
_PRODUCT_DIRS = ("bin", "src", "lib", "libexec", "examples")

_Caller = Literal["check", "task", "script"]


class CheckFiles(Struct, frozen=True):
    """The files that a check runs. Paths are from the project's root."""

    setup_files: Set[str]
    test_files: Set[str]
    lines: Mapping[str, tuple[str, ...]]
    """For a file with other jobs too, such as a Makefile: the lines of it that are run."""


def find_check_files(check: str, read: ReadFile, files: Sequence[str]) -> CheckFiles:
    """Follow the check through task runners, package scripts and shell scripts."""
    found = _CommandWalker(read, files).follow(check, ".", "check", ".", 0)
    lines: dict[str, list[str]] = {}
    for path, line in found.lines:
        lines.setdefault(path, []).append(line)
    return CheckFiles(found.setup_files, found.test_files, {path: tuple(lines[path]) for path in lines})


class _ReachedFiles(Struct):
    """What one command or script reaches, collected while it is followed."""

    setup_files: set[str] = set()
    test_files: set[str] = set()
    lines: dict[tuple[str, str], None] = {}
    runs_tests: bool = False

    def add(self, other: "_ReachedFiles") -> None:
        self.setup_files |= other.setup_files
        self.test_files |= other.test_files
        self.lines |= other.lines
        self.runs_tests |= other.runs_tests


class _ScriptCall(Struct, frozen=True):
    """A command that runs a script, and how it starts the script."""

    name: str
    arguments: tuple[str, ...]
    how: Literal["directly", "shell", "sourced", "interpreter"]


class _CommandWalker:
    """Follows shell text into the tasks and scripts that it starts, within a depth and time limit."""

    def __init__(self, read: ReadFile, files: Sequence[str]) -> None:
        self._read, self._files, self._existing = read, files, frozenset(files)
        self._tests = PathPatterns(TEST_GLOBS)
        self._followed: dict[tuple[str, str, _Caller], _ReachedFiles] = {}
        self._deadline = time.thread_time() + MAX_CPU_SECONDS

    def follow(self, text: str, directory: str, caller: _Caller, home: str, depth: int) -> _ReachedFiles:
        """Return what shell text reaches when it starts in `directory`. `home` is where its file is."""
        key = (text, directory, caller)
        if key in self._followed or depth > MAX_DEPTH or time.thread_time() > self._deadline:
            return self._followed.get(key, _ReachedFiles())
        self._followed[key] = _ReachedFiles()  # a recursive call gets this, which ends the cycle
        found = _ReachedFiles()
        for call in invocations(text[:MAX_SCRIPT_CHARS], directory):
            if time.thread_time() > self._deadline:
                break
            if call.program not in ("echo", "printf"):
                found.runs_tests |= bool(_TEST_RUNNER.search(call.first_words(8)))
            for ecosystem in ECOSYSTEMS:
                expansion = ecosystem.expand and ecosystem.expand(call, self._read, self._files)
                if expansion:
                    found.add(self._follow_expansion(expansion, depth))
            script = _called_script(call.words)
            if script:
                for path in self._locate(script.name, call.directory, home):
                    found.add(self._follow_script(path, script, call, caller, depth))
        self._followed[key] = found
        return found

    def _follow_expansion(self, expansion: Expansion, depth: int) -> _ReachedFiles:
        found = _ReachedFiles(set(expansion.setup_files), set(expansion.test_files))
        for step in expansion.steps:
            if step.defined_in:
                found.lines[step.defined_in, step.line if step.compared is None else step.compared] = None
            found.add(self.follow(step.line, step.directory, "task", step.directory, depth + 1))
        return found

    def _follow_script(
        self, path: str, script: _ScriptCall, call: Invocation, caller: _Caller, depth: int
    ) -> _ReachedFiles:
        text = self._read(path)
        if script.how == "directly" and not text.startswith("#!") and not path.endswith(_SHELL_SUFFIXES):
            return _ReachedFiles()  # a program that was built
        if script.how == "directly":
            is_shell = path.endswith(_SHELL_SUFFIXES) or bool(_SHELL_SHEBANG.match(text))
        else:
            is_shell = script.how in ("shell", "sourced")
        found = _ReachedFiles()
        if is_shell:
            home = posixpath.dirname(path) or "."
            own_dir = posixpath.relpath(f"/{home}", f"/{call.directory}")
            text = _SCRIPT_DIRNAME.sub(lambda _: own_dir, text[:MAX_SCRIPT_CHARS])
            found.add(self.follow(text, call.directory, "script", home, depth + 1))
        else:
            found.runs_tests = bool(_IMPORTS_TEST_RUNNER.search(text))
        if path in self._tests and not _RUNNER_NAME.fullmatch(_stem(path)):
            found.test_files.add(path)
            found.runs_tests = True
        elif path in self._tests or found.runs_tests or _is_setup(path, script, call, caller, is_shell):
            found.setup_files.add(path)
        else:
            return _ReachedFiles()  # this is the program under test, as is whatever it runs
        return found

    def _locate(self, name: str, directory: str, home: str) -> list[str]:
        """Return the project's files that a word may name."""
        # In "$HERE/x.sh", an unknown variable most often holds the script's own directory or the root.
        rest = re.sub(r"^\$[^/]*/", "", name)
        for base in [directory] if rest == name and home == directory else [directory, home, "."]:
            path = join_path(base, rest)
            if path in self._existing:
                return [path]
            if "*" in path and re.search(r"\w", path):
                matches = fnmatch.filter(self._files, path)
                return [match for match in matches if match.count("/") == path.count("/")]
        return []


def _called_script(words: Sequence[str]) -> _ScriptCall | None:
    if words[0] in ("uv", "poetry") and "run" in words[1:2]:
        words = [word for word in words[2:] if not word.startswith("--")] or words
    program = words[0].rpartition("/")[2]
    if words[0] in (".", "source"):
        return _ScriptCall(words[1], (), "sourced") if len(words) > 1 else None
    is_shell = bool(SHELL.fullmatch(program))
    if not is_shell and not _INTERPRETER.fullmatch(program):
        return _ScriptCall(words[0], tuple(words[1:]), "directly") if "/" in words[0] else None
    for at, word in enumerate(words[1:], 1):
        if word in (("-n",) if is_shell else _RUNS_NO_FILE):
            break
        if not word.startswith("-") and word != "pipefail" and words[at - 1] not in _OPTIONS_WITH_VALUE:
            return _ScriptCall(word, tuple(words[at + 1 :]), "shell" if is_shell else "interpreter")
    return None


def _is_setup(path: str, script: _ScriptCall, call: Invocation, caller: _Caller, is_shell: bool) -> bool:
    """Whether a script that starts no known test runner is part of the check, not the program under test.

    A program under test is given input, or has its output examined. A part of the check is just run.
    """
    if _CHECK_NAME.fullmatch(_stem(path)):
        return True
    if call.output_is_used:
        return False
    if caller == "check":
        return True
    directories = path.split("/")[:-1]
    is_tool = any(directory in _TOOL_DIRS for directory in directories)
    if not is_tool and any(directory in _PRODUCT_DIRS for directory in directories):
        return False
    inputs = [word for word in script.arguments if not re.fullmatch(r"-.*|\$\{?[@*]\}?|test|check", word)]
    if caller == "task":
        return is_tool or not inputs or bool(_RUNNER_NAME.fullmatch(_stem(path)))
    if "test" in script.arguments:  # as in `python manage.py test`
        return not inputs
    return not inputs and (is_tool or (is_shell and script.how != "sourced" and not script.arguments))


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0].lower()
