"""Turns declared commands into one shell command that runs only the tests, in the user's environment."""

import itertools
import posixpath
import re
import shlex

from msgspec import Struct

from jumar.verify.ecosystems.parsing import strings, table
from jumar.verify.ecosystems.project import ProjectView, join_path
from jumar.verify.ecosystems.python import declaration
from jumar.verify.ecosystems.python.declaration import ROOT, SITE_PACKAGES, Words, from_dir, read_toml
from jumar.verify.ecosystems.python.interpreter import Interpreter

PYTHON = re.compile(r"(?:python|pypy)[\d.]*")
_MODULES = {"py.test": "pytest", "django-admin": "django", "nosetests": "nose", "trial": "twisted.trial"}
_RUNNERS = ("pytest", "unittest", "doctest", "nose2", "nose", "twisted.trial", "green")
_OWN_RUNNER = re.compile(r"(\w+\.)*((run[_-]?)?(all_?|unit_?|doc)?tests?([._]\w+)?|\w+_tests?)")
_OPTIONS_WITH_VALUE = {
    "python": ("-W", "-X"),
    "coverage": ("--source", "--source-pkgs", "--rcfile", "--include", "--omit", "--data-file", "--context"),
    "run": ("--with", "--group", "--extra", "--python", "-p", "--package", "--only-group", "--env-file"),
}
# Options that stop at the first failure, measure coverage or write reports. True if a value may follow.
_DROPPED_OPTIONS = {
    **dict.fromkeys(["-x", "--exitfirst", "--failfast", "--stepwise", "--sw"], False),
    **dict.fromkeys(["--cov-branch", "--cov-append", "--cov-reset", "--no-cov-on-fail"], False),
    **dict.fromkeys(["--cov", "--cov-report", "--cov-config", "--cov-context", "--cov-fail-under"], True),
    **dict.fromkeys(["--maxfail", "--basetemp", "--junitxml", "--junit-xml", "--html", "--durations"], True),
}
# Options that leave the tests' results as they are, so that they can go if their plugin is not installed.
_PLUGIN_OPTIONS = {
    **dict.fromkeys(["-n", "--numprocesses", "--dist", "--maxprocesses"], ("xdist", True)),
    "--timeout": ("pytest_timeout", True),
    "--no-cov": ("pytest_cov", False),
    **{f"--{linter}": (f"pytest_{linter}", False) for linter in ("mypy", "flake8", "black", "isort", "ruff")},
    "--benchmark-disable": ("pytest_benchmark", False),
}
_UNWANTED_VARIABLE = re.compile(r"_?COV\w*|(PIP|UV|VIRTUALENV)_\w+|PYTHONDONTWRITEBYTECODE|PATH|HOME")


class PythonCall(Struct):
    """A command as Python would be given it."""

    variables: dict[str, str]
    flags: Words
    """Python's own, such as `-W error`."""
    target: Words
    """`-m` and a module, or a script."""
    arguments: Words

    @property
    def module(self) -> str:
        return self.target[1] if self.target[0] == "-m" else ""

    @property
    def needs(self) -> str:
        """The installed package that runs the tests, or "" for the standard library or a script."""
        if self.target[0].endswith("manage.py"):
            return "django"
        is_installed = self.module in (*_RUNNERS, "django") and self.module not in ("unittest", "doctest")
        return self.module.partition(".")[0] if is_installed else ""

    @property
    def runs_tests(self) -> bool:
        if self.needs == "django":
            return self.arguments[:1] == ["test"]
        if not {"--version", "--help", "--collect-only"}.isdisjoint(self.arguments):
            return False
        name = posixpath.basename(self.target[-1]).removesuffix(".py")
        return self.module in _RUNNERS or bool(_OWN_RUNNER.fullmatch(name))


def after_options(words: Words, program: str) -> Words:
    """Return what follows the options of Python, of `coverage run`, or of another tool's `run`."""
    index = 0
    while index < len(words) and words[index].startswith("-") and words[index] not in ("-m", "-c"):
        index += 2 if words[index] in _OPTIONS_WITH_VALUE[program] else 1
    return words[index:]


def parse_call(words: Words) -> PythonCall | None:
    """Look through `uv run`, `coverage run` and their like. None if this does not start Python."""
    settings = list(itertools.takewhile(bool, map(declaration.ASSIGNMENT.fullmatch, words)))
    variables = {match[1]: match[2] for match in settings if match}
    # Isolated mode would ignore the working tree.
    words = ["-m" if word == "-Im" else word for word in words[len(settings) :]]
    flags: Words = []
    while words:
        program, rest = words[0].rpartition("/")[2], words[1:]
        if program in ("uv", "poetry", "pdm", "pipenv") and rest[:1] == ["run"]:
            words = after_options(rest[1:], "run")
        elif PYTHON.fullmatch(program):
            words = after_options(rest, "python")
            flags += [flag for flag in rest[: len(rest) - len(words)] if flag != "-I"]
        elif words[:2] == ["-m", "coverage"]:
            words = rest
        elif program == "coverage" and rest[:1] == ["run"]:
            words = after_options(rest[1:], "coverage")
        elif program == "-m" and rest:
            return PythonCall(variables, flags, ["-m", _MODULES.get(rest[0], rest[0])], rest[1:])
        elif _MODULES.get(program, program) in (*_RUNNERS, "django"):
            words = ["-m", program, *rest]
        else:
            return PythonCall(variables, flags, words[:1], rest) if program.endswith(".py") else None
    return None


def shell_command(
    project: ProjectView, python: Interpreter, calls: list[PythonCall], directory: str
) -> str | None:
    """Return the calls as one command, or None if only the declaring tool knows a word that matters."""
    lines = [_line(project, python, call, directory) for call in calls]
    if directory != ".":
        lines.insert(0, f"cd {shlex.quote(directory)}")
    command = " && ".join(dict.fromkeys(lines))
    return None if "\0" in command else command


def _line(project: ProjectView, python: Interpreter, call: PythonCall, directory: str) -> str:
    program = list(python.words)
    variables = {}
    for name, value in call.variables.items():
        is_known = "\0" not in value.replace(ROOT, "")
        if value.strip(":") and is_known and not _UNWANTED_VARIABLE.fullmatch(name):
            variables[name] = value
    paths = [*_import_paths(project, python, call, directory), *variables.pop("PYTHONPATH", "").split(":")]
    words = [f"{name}={_absolute(value, directory)}" for name, value in variables.items()]
    if paths := [from_dir(path, directory) for path in paths if path]:
        words.append(f"PYTHONPATH={shlex.quote(':'.join(dict.fromkeys(paths)))}:$PYTHONPATH")
    if "/" in program[0]:
        program[0] = posixpath.join(ROOT, program[0])
        if _has_console_scripts(project):  # tests may call them by name
            words.append(f'PATH={_absolute(posixpath.dirname(program[0]), directory)}:"$PATH"')
            program[0] = "python"
    arguments = [_in_working_tree(project, word) for word in _arguments(python, call)]
    if call.module == "pytest" and _stops_early(project):
        arguments.append("--maxfail=0")
    words += [_quote(from_dir(word, directory)) for word in (*program, *call.flags, *call.target, *arguments)]
    return " ".join(words)


def _arguments(python: Interpreter, call: PythonCall) -> Words:
    dropped = dict(_DROPPED_OPTIONS)
    if call.module == "pytest":
        for name, (plugin, takes_value) in _PLUGIN_OPTIONS.items():
            if not python.has(plugin):
                dropped[name] = takes_value
    elif call.module in ("unittest", "doctest"):
        dropped["-f"] = False
    if not python.has("xmlrunner") and "xmlrunner." in " ".join(call.arguments):
        dropped["--testrunner"] = True
    kept: Words = []
    value_may_follow = False
    for word in call.arguments:
        is_value = value_may_follow and not word.startswith("-")
        value_may_follow = dropped.get(word, False)
        name = "-n" if re.fullmatch(r"-n(\d+|auto|logical)", word) else word.partition("=")[0]
        if is_value or name in dropped or (name != word and "\0" in word.replace(ROOT, "")):
            continue
        is_bundle = call.module == "pytest" and re.fullmatch(r"-[vqsxl]+", word)
        kept.append(word.replace("x", "") if is_bundle else word)
    return kept


def _stops_early(project: ProjectView) -> bool:
    pytest = table(read_toml(project.read("pyproject.toml")), "tool", "pytest")
    options = strings((table(pytest, "ini_options") or pytest).get("addopts"))
    for name in ("pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "setup.cfg"):
        options += re.findall(r"(?m)^addopts\b.*(?:\n[ \t].*)*", project.read(name))
    return bool(re.search(r"(?<![\w-])(-[vqsl]*x[vqsl]*|--exitfirst|--maxfail)\b", " ".join(options)))


def source_dir(project: ProjectView) -> str:
    """Return the directory from which the project's own modules are imported."""
    is_in_src = any(path.startswith("src/") and path.endswith(".py") for path in project.files)
    if is_in_src and not project.exists("src/__init__.py"):
        return "src"
    is_in_lib = any(re.fullmatch(r"lib/\w+/__init__\.py", path) for path in project.files)
    return "lib" if is_in_lib and not project.exists("lib/__init__.py") else "."


def _import_paths(project: ProjectView, python: Interpreter, call: PythonCall, directory: str) -> list[str]:
    """Return what PYTHONPATH needs, or the tests would find no package or a stale installed copy."""
    source = source_dir(project)
    if call.target[0].endswith("manage.py") and source == ".":  # a site's modules lie beside it
        return []
    script_dir = join_path(directory, posixpath.dirname(from_dir(call.target[0], directory)))
    if script_dir == source or python.imports_from(project.root / source):
        return []
    return [ROOT if source == "." else f"{ROOT}/{source}"]


def _has_console_scripts(project: ProjectView) -> bool:
    settings = read_toml(project.read("pyproject.toml"))
    if table(settings, "project", "scripts") or table(settings, "tool", "poetry", "scripts"):
        return True
    return any("console_scripts" in project.read(name) for name in ("setup.cfg", "setup.py"))


def _in_working_tree(project: ProjectView, word: str) -> str:
    """Point a path at the source: tox tests an installed copy of the package, but the check must not."""
    source = source_dir(project) if SITE_PACKAGES in word else "."
    return word.replace(SITE_PACKAGES, ROOT if source == "." else f"{ROOT}/{source}")


def _absolute(value: str, directory: str) -> str:
    root = '"$PWD"' if directory == "." else '"$OLDPWD"'
    return root.join(part and shlex.quote(part) for part in value.split(ROOT))


def _quote(word: str) -> str:
    is_path_pattern = re.fullmatch(r"\w[\w.-]*/[\w./*-]+", word)
    return word if is_path_pattern else shlex.quote(word)
