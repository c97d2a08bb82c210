"""Reads tox's settings, in INI or TOML, without running tox."""

import re
import shlex
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from jumar.verify.ecosystems.base import ReadFile
from jumar.verify.ecosystems.parsing import strings, table
from jumar.verify.ecosystems.python import declaration
from jumar.verify.ecosystems.python.declaration import MAX_COMMANDS, MAX_TEXT, UNKNOWN, DeclaredTask, Words

_MAX_NAMES = 200
_CONDITION = re.compile(r"((?:[\w!.-]|\{[\w!., -]*\}|, ?)+) ?:(?:\s+(.*)|$)")
_FIXED = {
    **dict.fromkeys(["toxinidir", "toxroot"], declaration.ROOT),
    **dict.fromkeys(["envpython", "basepython"], "python"),
    "envbindir": f"{UNKNOWN}/bin",
    "envsitepackagesdir": declaration.SITE_PACKAGES,
    "/": "/",
    ":": ":",
}
_SIDE_JOBS = re.compile(r"lint|mypy|typ(e|ing)|docs?\b|style|flake|bench|stress|fuzz|perf|pypy|integration")


class ToxConfig:
    """A project's tox settings. `file` is "" if it has none."""

    def __init__(self, read: ReadFile, files: tuple[str, ...] = ()) -> None:
        self.file = ""
        self._ini: dict[str, dict[str, str]] = {}
        self._toml: dict[str, Any] = {}
        for file in files or ("tox.ini", "setup.cfg", "pyproject.toml", "tox.toml"):
            text = read(file)
            if file.endswith(".toml"):
                toml = declaration.read_toml(text)
                self._toml = table(toml, "tool", "tox") if file.endswith("pyproject.toml") else toml
                text = "".join(strings(self._toml.get("legacy_tox_ini")))
            self._ini = declaration.read_ini(text)
            has_ini = any(name.startswith(("testenv", "tox")) for name in self._ini)
            if has_ini or self._toml:
                self.file = file
                break

    def default_names(self) -> list[str]:
        """Return the environments that plain `tox` runs."""
        core = self._ini.get("tox") or self._ini.get("tox:tox") or self._toml
        listed = "\n".join(strings(core.get("envlist") or core.get("env_list")))
        return expand_names(re.sub(r"#.*", "", listed)) or ["py"]

    def test_environments(self, version: str) -> Iterator[DeclaredTask]:
        """Yield the environments that may be the tests, the likeliest for this Python version first."""
        if not self.file:
            return
        current = {f"py{version.replace('.', '')}", f"py{version}", version}
        names = [name for name in self.default_names() if not _SIDE_JOBS.search(name)]
        names.sort(key=lambda name: (current.isdisjoint(name.split("-")), not re.match(r"py|\d", name)))
        for name in [*names[:20], "py", "test", "tests", "unit"]:
            yield self.environment(name)

    def environment(self, name: str) -> DeclaredTask:
        return self._from_ini(name) if self._ini else self._from_toml(name)

    def _from_ini(self, name: str) -> DeclaredTask:
        factors = {*name.split("-"), "linux"}
        named = [title for title in self._ini if title.startswith("testenv:")]
        own = [title for title in named if name in expand_names(title.removeprefix("testenv:"))]
        bases = [base.strip() for title in own for base in self._ini[title].get("base", "").split(",")]
        titles = [title for title in (*own, *bases, "testenv") if title in self._ini]

        def setting(*keys: str) -> str:
            values = (self._ini[title][key] for title in titles for key in keys if key in self._ini[title])
            return _active_lines(next(values, ""), factors)

        @lru_cache(None)
        def lookup(key: str) -> str:
            if reference := re.fullmatch(r"\[(.+)\](.+)", key):
                return _active_lines(self._ini.get(reference[1], {}).get(reference[2], ""), factors)
            return _lookup(key, name, variables)

        variables = _variables(setting("setenv", "set_env"))
        variables = _variables(declaration.substitute(setting("setenv", "set_env"), lookup))
        prefix = declaration.assignments(variables, str)
        lines = declaration.substitute(setting("commands").replace("[]", ""), lookup).split("\n")
        commands = [_split_words(line.lstrip("-! ")) for line in lines[:MAX_COMMANDS]]
        title = next((title for title in titles if "commands" in self._ini[title]), "testenv")
        directory = declaration.substitute(setting("changedir", "change_dir"), lookup)
        commands = [prefix + words for words in commands if words]
        return DeclaredTask(self.file, f"[{title}]", commands, declaration.project_dir(directory))

    def _from_toml(self, name: str) -> DeclaredTask:
        own = table(self._toml, "env", name)
        settings = table(self._toml, "env_run_base") | own
        variables = table(settings, "set_env") or table(settings, "setenv")

        def fill(text: str) -> str:
            return declaration.substitute(text, lambda key: _lookup(key, name, variables))

        values = {key: "".join(strings(self._resolve(value))) for key, value in variables.items()}
        prefix = declaration.assignments(values, fill)
        commands: list[Words] = []
        for command in self._items(settings.get("commands")):
            words = [fill(word) for word in strings(self._items(command)) if word != "-"]
            if any(words):
                commands.append(prefix + [word for word in words if word])
        place = f"[env.{name}]" if "commands" in own else "[env_run_base]"
        directory = declaration.project_dir(fill("".join(strings(settings.get("change_dir")))))
        return DeclaredTask(self.file, place, commands, directory)

    def _items(self, value: object) -> list[Any]:
        """Return a TOML list with its replacement tables resolved."""
        value = self._resolve(value)
        found: list[Any] = []
        for item in value[:MAX_COMMANDS] if isinstance(value, list) else []:
            resolved = self._resolve(item)
            if isinstance(resolved, list) and table(item).get("extend"):
                found += map(self._resolve, resolved[:MAX_COMMANDS])
            else:
                found.append(resolved)
        return found[:MAX_COMMANDS]

    def _resolve(self, value: object) -> object:
        if not isinstance(value, dict):
            return value
        if value.get("replace") != "ref":
            return value.get("default", value.get("else", []))
        path = strings(value.get("of")) or ["env", str(value.get("env")), str(value.get("key"))]
        if path[:2] == ["tool", "tox"] and len(path) > 2:
            path = path[2:]
        return table(self._toml, *path[:-1]).get(path[-1], UNKNOWN)


def _lookup(key: str, environment: str, variables: dict[str, Any]) -> str:
    kind, _, rest = key.partition(":")
    if kind == "posargs":
        return rest
    if kind == "tty":
        return rest.partition(":")[2]
    if kind == "env":
        name, _, default = rest.partition(":")
        value = variables.get(name)
        return value if isinstance(value, str) and f"env:{name}" not in value else default
    key = key.replace("_", "")
    return environment if key == "envname" else _FIXED.get(key, UNKNOWN)


def _split_words(line: str) -> Words:
    try:
        return shlex.split(line[:MAX_TEXT])
    except ValueError:
        return []


def _variables(text: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in text.split("\n"))
    return {name.strip(): value.strip() for name, equals, value in pairs if equals}


def _active_lines(value: str, factors: set[str]) -> str:
    """Return the lines of a setting whose condition, such as `py311-!slow:`, holds."""
    kept = []
    for line in re.sub(r"\\\n", " ", re.sub(r"(?m)[ \t]#.*", "", value[:MAX_TEXT])).split("\n"):
        condition = _CONDITION.fullmatch(line)
        if not condition:
            kept.append(line)
        elif any(_holds(choice, factors) for choice in expand_names(condition[1])):
            kept.append(condition[2] or "")
    return "\n".join(kept).strip()


def _holds(condition: str, factors: set[str]) -> bool:
    return all((part.lstrip("!") in factors) != part.startswith("!") for part in condition.split("-"))


def expand_names(text: str) -> list[str]:
    """Return the names that a list such as `py3{10-12}-{a,b}, lint` stands for."""
    found: list[str] = []
    for item in re.findall(r"(?:[^\s,{}]|\{[^{}]*\})+", text[:MAX_TEXT]):
        names = [""]
        for index, part in enumerate(re.split(r"[{}]", item[:_MAX_NAMES])):
            choices = _choices(part) if index % 2 else [part]
            names = [name + choice for name in names for choice in choices][:_MAX_NAMES]
        found += names
        if len(found) >= _MAX_NAMES:
            break
    return found


def _choices(group: str) -> list[str]:
    choices: list[str] = []
    for choice in group.split(",")[:20]:
        span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", choice.strip())
        choices += map(str, range(int(span[1]), int(span[2]) + 1)[:20]) if span else [choice.strip()]
    return choices
