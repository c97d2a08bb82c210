"""Finds what Python's tools run in turn, and which of their settings decide how tests are run."""

import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Iterable, Sequence

from jumar.verify.ecosystems.base import Expansion, Invocation, ReadFile, ShellStep
from jumar.verify.ecosystems.parsing import table
from jumar.verify.ecosystems.project import join_path
from jumar.verify.ecosystems.python import nox, scripts
from jumar.verify.ecosystems.python.command import PYTHON, after_options, parse_call
from jumar.verify.ecosystems.python.declaration import DeclaredTask, Words, from_dir
from jumar.verify.ecosystems.python.detection import modules_named_test
from jumar.verify.ecosystems.python.tox import ToxConfig, expand_names
from jumar.verify.ecosystems.shell_parser import quote_word

_MAX_ENVIRONMENTS = 50
_HATCH_KEYS = ("scripts", "env-vars", "default-args", "extra-args", "template")
_INI_SECTION = re.compile(r"(?ms)^\[([^\]\n]*)\].*?(?=^\[|\Z)")


def expand(invocation: Invocation, read: ReadFile, files: Sequence[str]) -> Expansion | None:
    """Return what an invocation runs and reads. The functions below see its directory as the root."""

    def locate(path: str) -> str:
        return join_path(invocation.directory, path)

    found = _expand([invocation.program, *invocation.words[1:]], lambda path: read(locate(path)))
    if found is None:
        return None
    steps = [
        ShellStep(step.line, step.defined_in and locate(step.defined_in), locate(step.directory))
        for step in found.steps
    ]
    # Without steps, this is the runner itself.
    tests = [] if steps else modules_named_test(files, read)
    return Expansion(steps, [*map(locate, found.setup_files)], tests)


def _expand(words: Words, read: ReadFile) -> Expansion | None:
    rest = after_options(words[1:], "python")
    if PYTHON.fullmatch(words[0]) and rest[:1] == ["-m"]:
        words = rest[1:]
    match words:
        case ["tox", *options]:
            tox = ToxConfig(read, tuple(_values(options, "-c", "--conf")))
            names = expand_names(",".join(_values(options, "-e"))) or tox.default_names()
            declarations = map(tox.environment, names[:_MAX_ENVIRONMENTS])
            return Expansion(_steps(declarations), _dedicated_files(_values(options, "-c", "--conf")))
        case ["nox", *options]:
            file = [*_values(options, "-f", "--noxfile"), "noxfile.py"][0]
            sessions = nox.sessions(read(file), file)
            text = str(options)
            named = [sessions[name] for name in sessions if re.search(rf"\b{re.escape(name)}\b", text)]
            return Expansion(_steps(named or sessions.values()), [file])
        case ["hatch", "test", *_]:
            return Expansion(_steps([scripts.hatch(read, "hatch-test").task("run")]))
        case ["hatch", *options] if "run" in options[:-1]:
            script, *arguments = options[options.index("run") + 1 :]
            environment, _, script = script.rpartition(":")
            environment = environment or [*_values(options, "-e", "--env"), "default"][0]
            return _script(scripts.hatch(read, environment.partition(".")[0]), [script, *arguments])
        case ["pdm", "run", *command] | ["pdm", *command]:
            return _script(scripts.pdm(read), after_options(command, "run"))
        case ["poe", *command]:
            return _script(scripts.poe(read), after_options(command, "run"))
        case ["uv" | "poetry" | "pipenv", "run", *command] | ["uvx", *command]:
            return Expansion([ShellStep(shlex.join(after_options(command, "run")))])
        case ["coverage", "run", *options]:
            settings = _dedicated_files(_values(options, "--rcfile")) or [".coveragerc"]
            line = shlex.join(["python", *after_options(options, "coverage")])
            return Expansion([ShellStep(line)], settings)
    return _runner_files(words, read) if words else None


def _script(known: scripts.ScriptTable, command: Words) -> Expansion:
    if command and command[0] in known.scripts:
        names = (f"pre_{command[0]}", command[0], f"post_{command[0]}")
        return Expansion(_steps(map(known.task, names)))
    return Expansion([ShellStep(shlex.join(command))])


def _steps(tasks: Iterable[DeclaredTask]) -> list[ShellStep]:
    steps = []
    for task in tasks:
        for command in task.commands:
            words = [from_dir(word, task.directory).replace("\0", "%") for word in command]
            steps.append(ShellStep(" ".join(map(quote_word, words)), task.file, task.directory))
    return steps


def _runner_files(words: Words, read: ReadFile) -> Expansion | None:
    """Return the settings and plugins that a runner is told to load."""
    call = parse_call(words)
    if call is None or not call.runs_tests:
        return None
    # A site's real settings are its source, and may be what has to change.
    modules = [name for name in _values(call.arguments, "--settings", "--ds") if "test" in name]
    modules += _values(call.arguments, "--testrunner")
    files = []
    if call.module == "pytest":
        modules += _values(call.arguments, "-p")
        files = _dedicated_files(_values(call.arguments, "-c", "--config-file"))
    for module in modules:
        for path in (module.replace(".", "/"), module.rpartition(".")[0].replace(".", "/")):
            files += filter(read, [f"{path}.py", f"src/{path}.py"])
    return Expansion(setup_files=files)


def _dedicated_files(paths: list[str]) -> list[str]:
    """Filter out the files that have other jobs too. Only their sections on tests count."""
    return [path for path in paths if posixpath.basename(path) not in SETUP_SECTIONS]


def _values(words: Words, *options: str) -> list[str]:
    """Return the values of an option, whether written `-e py`, `-epy` or `--env=py`."""
    found = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        for option in options:
            prefix = f"{option}=" if option.startswith("--") else option
            if word == option:
                found.append(following)
            elif word.startswith(prefix):
                found.append(word.removeprefix(prefix))
    return found


def _pyproject(text: str) -> object:
    tools = table(tomllib.loads(text.removeprefix("\ufeff")), "tool")
    parts = [tools.get(name) for name in ("pytest", "tox", "poe")]
    return [*parts, table(tools, "pdm", "scripts"), _hatch_environments(table(tools, "hatch"))]


def _hatch_environments(settings: object) -> object:
    environments = table(settings, "envs")
    pairs = ((name, key) for name in environments for key in _HATCH_KEYS)
    return {(name, key): environments[name][key] for name, key in pairs if key in table(environments, name)}


def _ini(text: str) -> object:
    """Return the sections of pytest and tox, and those that they refer to."""
    return [
        section[0].strip()
        for section in _INI_SECTION.finditer(text.removeprefix("\ufeff"))
        if section[1].startswith(("tool:pytest", "pytest", "testenv", "tox")) or f"{{[{section[1]}]" in text
    ]


SETUP_SECTIONS: dict[str, Callable[[str], object]] = {
    "pyproject.toml": _pyproject,
    "hatch.toml": lambda text: _hatch_environments(tomllib.loads(text.removeprefix("\ufeff"))),
    "setup.cfg": _ini,
    "tox.ini": _ini,
}
