"""Reads the named scripts of hatch, PDM and Poe the Poet."""

import itertools
import re
import shlex
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from jumar.verify.ecosystems.base import ReadFile
from jumar.verify.ecosystems.parsing import strings, table
from jumar.verify.ecosystems.python import declaration
from jumar.verify.ecosystems.python.declaration import ROOT, UNKNOWN, DeclaredTask, Words, read_toml

_TEST_SCRIPTS = ("test", "tests", "pytest", "unit")
_BODY_KEYS = ("cmd", "shell", "composite", "sequence", "ref")
_MAX_DEPTH = 8


class ScriptTable(Struct, frozen=True):
    """One table of scripts, which may call each other by name."""

    file: str
    title: str
    scripts: dict[str, Any]
    variables: dict[str, Any]

    def task(self, name: str) -> DeclaredTask:
        settings = table(self.scripts, name)
        directory = "".join(strings(settings.get("working_dir") or settings.get("cwd")))
        steps = itertools.islice(self._commands(self.scripts.get(name), (name,)), declaration.MAX_COMMANDS)
        prefix = declaration.assignments(self.variables, _fill)
        commands = [prefix + words for words in steps if words]
        return DeclaredTask(self.file, f"[{self.title}] {name}", commands, declaration.project_dir(directory))

    def _commands(self, script: object, callers: tuple[str, ...]) -> Iterator[Words]:
        yield []  # counts towards the limit, so that scripts that only call scripts end too
        if isinstance(script, dict):
            body = next((script[key] for key in _BODY_KEYS if key in script), None)
            if isinstance(script.get("cmd"), list):
                body = shlex.join(strings(body))
            prefix = declaration.assignments(table(script, "env"), _fill)
            yield from (words and prefix + words for words in self._commands(body, callers))
        elif isinstance(script, list):
            for step in script:
                yield from self._commands(step, callers)
        elif isinstance(script, str):
            for name, *arguments in _simple_commands(_fill(script.removeprefix("- "))):
                if name in self.scripts and name not in callers and len(callers) < _MAX_DEPTH:
                    called = self._commands(self.scripts[name], (*callers, name))
                    yield from (words and words + arguments for words in called)
                else:
                    yield [name, *arguments]


def hatch(read: ReadFile, environment: str) -> ScriptTable:
    file, title = "hatch.toml", "envs"
    environments = table(read_toml(read(file)), "envs")
    if not environments:
        file, title = "pyproject.toml", "tool.hatch.envs"
        environments = table(read_toml(read(file)), "tool", "hatch", "envs")
    own = table(environments, environment)
    parent = table(environments, str(own.get("template", "default")))
    if environment == "hatch-test":
        arguments = [*strings(own.get("extra-args")), *strings(own.get("default-args", ["tests"]))]
        parent = {"scripts": {"run": shlex.join(["pytest", *arguments])}}
    scripts, variables = (table(parent, key) | table(own, key) for key in ("scripts", "env-vars"))
    return ScriptTable(file if own else "", f"{title}.{environment}", scripts, variables)


def pdm(read: ReadFile) -> ScriptTable:
    scripts = table(read_toml(read("pyproject.toml")), "tool", "pdm", "scripts")
    return ScriptTable("pyproject.toml", "tool.pdm.scripts", scripts, table(scripts, "_", "env"))


def poe(read: ReadFile) -> ScriptTable:
    settings = table(read_toml(read("pyproject.toml")), "tool", "poe")
    return ScriptTable("pyproject.toml", "tool.poe.tasks", table(settings, "tasks"), table(settings, "env"))


def test_scripts(read: ReadFile) -> Iterator[DeclaredTask]:
    """Yield the scripts that may be the tests, the likeliest first."""
    tables = [
        (hatch(read, "hatch-test"), ("run",)),
        *((hatch(read, name), (*_TEST_SCRIPTS, "run", "no-cov", "cov")) for name in ("test", "tests")),
        (hatch(read, "default"), (*_TEST_SCRIPTS, "no-cov", "cov")),
        (pdm(read), _TEST_SCRIPTS),
        (poe(read), _TEST_SCRIPTS),
    ]
    for scripts, names in tables:
        yield from (scripts.task(name) for name in names if scripts.file and name in scripts.scripts)


def _fill(text: str) -> str:
    text = re.sub(r"\$\{?(?:POE_ROOT|PDM_PROJECT_ROOT|PWD)\b\}?", ROOT, text)
    return declaration.substitute(re.sub(r"\$(?:\w+|\{[^{}]*\})", UNKNOWN, text), _lookup)


def _lookup(key: str) -> str:
    kind, _, rest = key.partition(":")
    known = {"args": rest, "env": rest.partition(":")[2], "root": ROOT, "pdm": "pdm", "/": "/"}
    return known.get(kind, UNKNOWN)


def _simple_commands(text: str) -> list[Words]:
    lexer = shlex.shlex(text.replace("\\\n", " "), posix=True, punctuation_chars="&|;\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    try:
        groups = itertools.groupby(lexer, lambda word: bool(re.fullmatch(r"[&|;\n]+", word)))
        return [list(words) for is_operator, words in groups if not is_operator]
    except ValueError:
        return []
