"""Finds a check in GitHub Actions or GitLab CI: the step that runs the tests, if it can run here as it is."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from jumar.verify.ecosystems import tasks
from jumar.verify.ecosystems.base import DetectedCheck, DetectionStrength, Ecosystem
from jumar.verify.ecosystems.parsing import table
from jumar.verify.ecosystems.project import ProjectView
from jumar.verify.ecosystems.shell_parser import hides_failure, invocations

MAX_WORKFLOWS = 10
MAX_WORKFLOW_CHARS = 50_000
MAX_COMMAND_CHARS = 500
MAX_ITEMS = 50
"""The limit on jobs, steps, lines or variables in one place. YAML aliases can make a short file huge."""

_WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml")
_OTHER_PURPOSE = re.compile(
    r"(?i)release|deploy|publish|docs|lint|fuzz|bench|nightly|e2e|integration|windows"
)
_RUNS_TESTS = (
    r"((uv|poetry|pdm|bundle) (run|exec) |npx )?(coverage run (\S+ )*?|python[\d.]* (-\S+ )*?)?(-m )?"
    r"({test_programs}|phpunit|busted)( |$)"
    r"|node (\S+ )*?--test\b|({build_tools}|mix|dotnet|swift"
    r"|dart|zig build|rake|bundle exec rake|\S*python\S* (-m django|manage.py)|django-admin) "
    r"(run |-C \S+ |-\S+ )*(tests?|(?<=make )check)( |$)"
    r"|((ba)?sh |python[\d.]* |node |ruby |perl )?(\S*/)?(run[-_]?|unit)?tests?(\.\w+)?( (?!-[a-z] )|$)"
    r"|((ba)?sh |\./)?tests?/(run|all)[\w-]*(\.\w+)?( |$)"
)
_BUILDS = re.compile(r"(make|cmake|meson|ninja|cc|gcc|g\+\+|clang|configure|autoreconf)\b|\w+ (run )?build\b")


class _ScriptLine(Struct, frozen=True):
    """A line of a step's script."""

    text: str
    step: int
    env: Mapping[str, str]
    directory: str


def _detect(project: ProjectView) -> Iterator[DetectedCheck]:
    paths = [path for path in project.files if _WORKFLOW.fullmatch(path) and path.isprintable()]
    paths = [path for path in paths if not _OTHER_PURPOSE.search(path)]
    paths.sort(key=lambda path: ("test" not in path, "ci" not in path))
    runs_tests = _RUNS_TESTS.format(test_programs=project.test_programs, build_tools=project.build_tools)
    tried: set[str] = set()
    for path in paths[:MAX_WORKFLOWS]:
        workflow = _load(project.read(path))
        for lines in _gitlab_jobs(workflow) if path == ".gitlab-ci.yml" else _github_jobs(workflow):
            command = _test_command(lines, runs_tests)
            if command and command not in tried and len(tried) < MAX_ITEMS:
                tried.add(command)
                if _can_run(command, project):
                    yield DetectedCheck(command, path, DetectionStrength.HINT)
                    return


def _load(text: str) -> dict[str, object]:
    if len(text) > MAX_WORKFLOW_CHARS or not re.search("test|check|spec|prove", text):
        return {}
    import yaml

    try:
        # This loader builds only strings, lists and mappings, whatever tags the file has.
        return _mapping(yaml.load(text, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError, ValueError):
        return {}


def _mapping(value: object, *keys: str) -> dict[str, object]:
    """Return the mapping under these keys, or an empty one."""
    return dict(list(table(value, *keys).items())[:MAX_ITEMS])


def _items(value: object) -> list[object]:
    return value[:MAX_ITEMS] if isinstance(value, list) else [value]


def _variables(*mappings: Mapping[str, object]) -> dict[str, str]:
    """Merge the variables that have a plain value. Secrets and matrix values are seldom for the tests."""
    merged = {name: value for mapping in mappings for name, value in mapping.items()}
    return {name: value for name, value in merged.items() if isinstance(value, str) and "$" not in value}


def _script_lines(script: object) -> list[str]:
    if not isinstance(script, str):
        return []
    lines = [line.strip() for line in re.sub(r"\\\n\s*", "", script).split("\n")]
    return [line for line in lines if line and not line.startswith("#")][:MAX_ITEMS]


def _github_jobs(workflow: Mapping[str, object]) -> Iterator[list[_ScriptLine]]:
    for name in _mapping(workflow, "jobs"):
        job = _mapping(workflow, "jobs", name)
        system = job.get("runs-on")
        label = f"{name} {system}" if isinstance(system, str) else name
        if "services" in job or _OTHER_PURPOSE.search(label):
            continue
        defaults = _mapping(workflow, "defaults", "run") | _mapping(job, "defaults", "run")
        lines = []
        for number, item in enumerate(_items(job.get("steps"))):
            step = defaults | _mapping(item)
            directory = step.get("working-directory", ".")
            if step.get("shell", "bash") not in ("bash", "sh") or not isinstance(directory, str):
                continue
            env = _variables(_mapping(workflow, "env"), _mapping(job, "env"))
            env |= {name: value for name, value in _mapping(step, "env").items() if isinstance(value, str)}
            lines += [_ScriptLine(text, number, env, directory) for text in _script_lines(step.get("run"))]
        yield lines


def _gitlab_jobs(workflow: Mapping[str, object]) -> Iterator[list[_ScriptLine]]:
    for name in workflow:
        own = _mapping(workflow, name)
        parents = [_mapping(workflow, each) for each in _items(own.get("extends")) if isinstance(each, str)]
        layers = [_mapping(workflow, "default"), *parents, *map(_mapping, _items(own.get("<<"))), own]
        job = {key: value for layer in layers for key, value in layer.items()}
        if name.startswith(".") or "services" in job or "services" in workflow or _OTHER_PURPOSE.search(name):
            continue
        env = _variables(*(_mapping(layer, "variables") for layer in [workflow, *layers]))
        scripts = [*_items(job.get("before_script")), *_items(job.get("script"))]
        yield [_ScriptLine(text, 0, env, ".") for script in scripts for text in _script_lines(script)]


def _test_command(lines: Sequence[_ScriptLine], runs_tests: str) -> str | None:
    """Return a job's first line that runs tests, after the lines that build what it needs."""
    needed: list[_ScriptLine] = []
    complex_steps = set()
    for line in lines[: 4 * MAX_ITEMS]:
        calls = invocations(line.text[: 2 * MAX_COMMAND_CHARS])
        commands = [call.first_words(12) for call in calls]
        if any(re.match(runs_tests, command) for command in commands):
            return None if line.step in complex_steps else _join_lines([*needed, line])
        if any(map(tasks.installs, calls)) or line.text.startswith(("echo ", "set -", "sudo ")):
            continue
        if line.text.startswith(("cd ", "export ", "mkdir ")) or any(map(_BUILDS.match, commands)):
            needed.append(line)
        elif not calls or re.match(r"(if|for|while|case|source|\.) ", line.text):
            complex_steps.add(line.step)  # the lines after it do not stand alone
    return None


def _join_lines(lines: Sequence[_ScriptLine]) -> str | None:
    steps: dict[int, list[str]] = {}
    for line in lines:
        is_outside = posixpath.normpath(line.directory).startswith(("/", "..", "-"))
        if is_outside or not all(name.isidentifier() for name in line.env) or " #" in line.text:
            return None
        if line.step not in steps:
            steps[line.step] = [] if line.directory in (".", "./") else [f"cd {shlex.quote(line.directory)}"]
            if line.env:
                settings = (f"{name}={shlex.quote(value)}" for name, value in line.env.items())
                steps[line.step].append(f"export {' '.join(settings)}")
        steps[line.step].append(line.text)
    *earlier, last = [" && ".join(parts) for parts in steps.values()]
    return " && ".join([*(f"({step})" for step in earlier), last])


def _can_run(command: str, project: ProjectView) -> bool:
    # The user reads the command before it runs, so nothing in it may be hidden or left to be filled in.
    if len(command) > MAX_COMMAND_CHARS or not command.isprintable() or re.search(r"[$`]", command):
        return False
    if hides_failure(command, tests_were_read=False):
        return False
    if "--cov" in command:  # it needs a plugin that often only CI installs
        return False
    own = invocations(command)
    for call in own:
        if "/" in call.words[0] and not project.read(f"{call.directory}/{call.words[0]}").startswith("#!"):
            return False  # missing, or a built program that no fix would reach
        if _BUILDS.match(call.first_words(12)):
            break
    calls = tasks.commands_behind(command, project)
    is_there = all(project.exists(call.directory) for call in own) or "mkdir " in command
    return is_there and tasks.can_be_a_check(calls) and tasks.are_ready(calls, project)


ECOSYSTEM = Ecosystem(name="ci", detect=_detect)
