"""Reads tasks, or SWE-bench instances, from JSON Lines, a JSON array, or a directory of task directories."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jumar.batch.results import holds_results
from jumar.batch.tasks import VERSION, BatchTask, HeldOutTests, is_url
from jumar.util.encoding import decode
from jumar.util.errors import UsageError
from jumar.util.text import replace_surrogates

TASK_FILE = "task.json"
_MAX_BYTES = 1 << 30
_MAX_ID_CHARS = 200
_SWEBENCH_FIELDS = ("repo", "base_commit", "problem_statement")


class TaskList(Struct, frozen=True):
    """The tasks that were read, and the errors in the other entries."""

    tasks: list[BatchTask]
    errors: list[str]
    """One for each line or directory that is not a task, with its location."""


def read_tasks(source: str | Path, *, mirror: str | None = None) -> TaskList:
    """`mirror` says where the repositories of SWE-bench instances are."""
    path = Path(os.path.expanduser(source)).absolute()
    tasks: dict[str, BatchTask] = {}
    errors = []
    for place, file, entry in _in_dir(path) if path.is_dir() else _in_file(path):
        try:
            task = _task(entry, file, mirror)
            if task.id in tasks:
                raise UsageError(f"The id {task.id!r} is taken by an earlier task. Give each its own.")
            tasks[task.id] = task
        except UsageError as error:
            errors.append(f"{place}: {str(error).rstrip('.')}.")
        except msgspec.ValidationError as error:
            errors.append(f"{place}: {_explain(error)}")
    if not tasks:
        hint = errors[0] if errors else f"Give JSON Lines, or directories that each have a {TASK_FILE}."
        raise UsageError(f"{source} holds no task. {hint}")
    return TaskList(list(tasks.values()), errors)


def results_dir(source: str | Path, suffix: str) -> Path:
    """The default directory for the results of these tasks."""
    path = Path(os.path.expanduser(source))
    return Path(f"{'tasks' if _is_piped(path) else path.resolve().stem}-{suffix}")


def _is_piped(path: Path) -> bool:
    return str(path).startswith(("/dev/stdin", "/dev/fd/", "/proc/self/fd/"))


def _explain(error: msgspec.ValidationError) -> str:
    text, _, field = str(error).partition(" - at `$.")
    if match := re.fullmatch("Object (contains unknown|missing required) field (.*)", text, re.DOTALL):
        fields = ", ".join((HeldOutTests if field else BatchTask).__struct_fields__)
        known = f"There is no field {match[2]}. The fields{field and ' of held_out'} are {fields}."
        return known if "unknown" in match[1] else f"The field {match[2]} is missing."
    return f"The field `{field} is wrong. {text}." if field else f"{text}."


def _in_dir(directory: Path) -> Iterator[tuple[str, Path, Any]]:
    inner = sorted(path for path in directory.iterdir() if path.is_dir() and path.name[0] not in "._")
    for own in [directory] if (directory / TASK_FILE).exists() else inner:
        if holds_results(own):
            continue
        try:
            entry = _parse(_text(own / TASK_FILE))
        except UsageError as error:
            entry = error
        yield f"{own.name}/{TASK_FILE}", own / TASK_FILE, entry


def _in_file(file: Path) -> Iterator[tuple[str, Path, Any]]:
    text = _text(file)
    whole = _parse(text)
    if isinstance(whole, list):
        yield from ((f"{file.name}, item {number}", file, item) for number, item in enumerate(whole, 1))
    elif isinstance(whole, dict) or re.match(r"\s*(\[\s|\{ *\r?\n)", text):  # one value, maybe broken
        yield file.name, file, whole
    else:
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield f"{file.name}, line {number}", file, _parse(line)


def _text(file: Path) -> str:
    try:
        if file.stat().st_size > _MAX_BYTES:
            raise UsageError(f"{file} is over {_MAX_BYTES >> 20} MiB. Split it.")
        return decode(file.read_bytes())
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}.") from None


def _parse(text: str) -> Any:
    """The value, or the error."""
    try:
        return replace_surrogates(json.loads(text.strip()))
    except json.JSONDecodeError as error:
        skipped = text[: len(text) - len(text.lstrip())].count("\n")
        line = f"line {error.lineno + skipped}, " if "\n" in text else ""
        hint = " Put each task on one line, or all in one array." if error.msg == "Extra data" else ""
        return UsageError(f"This is not valid JSON at {line}column {error.colno}: {error.msg}.{hint}")
    except (ValueError, RecursionError) as error:
        return UsageError(f"This is not valid JSON: {error}")


def _task(entry: Any, file: Path, mirror: str | None) -> BatchTask:
    if isinstance(entry, UsageError):
        raise entry
    if not isinstance(entry, dict):
        raise UsageError("A task is a JSON object with an id, a workspace and an objective.")
    fields = {name.strip(): value for name, value in entry.items() if value is not None}
    if "instance_id" in fields:
        fields = _from_swebench(fields, mirror)
    version = fields.get("version")
    if isinstance(version, int) and version > VERSION:
        raise UsageError(f"The task is of version {version}, and this jumar reads {VERSION}. Upgrade jumar.")
    if file.name == TASK_FILE:
        fields = {"id": file.parent.name, "workspace": "workspace"} | fields
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    fields |= {name: [fields[name]] for name in ("protect", "tags") if isinstance(fields.get(name), str)}
    task = msgspec.convert(fields, BatchTask)
    texts = ("id", "workspace", "objective", "commit", "setup", "check")
    task = replace(task, **{name: getattr(task, name).strip() for name in texts})
    if not (0 < len(task.id) <= _MAX_ID_CHARS and task.id.isprintable()):
        raise UsageError(f"An id is 1 to {_MAX_ID_CHARS} printable characters.")
    if not task.workspace or "\0" in task.workspace + task.commit + task.setup + task.check:
        raise UsageError("The workspace is empty, or a field holds a NUL character.")
    if task.is_remote and not task.commit:
        raise UsageError('A git URL needs a "commit".')
    return _with_absolute_paths(task, file)


def _with_absolute_paths(task: BatchTask, file: Path) -> BatchTask:
    """Resolve paths against the task's file. Hide that file, and a task directory's other files."""
    start = Path() if _is_piped(file) else file.parent

    def place(name: str) -> str:
        if "\0" in name:
            raise UsageError("A path cannot hold a NUL character.")
        return name if is_url(name) else os.path.realpath(start / os.path.expanduser(name))

    workspace, held_out = place(task.workspace), task.held_out
    hidden = [*([] if file.is_fifo() else [str(file)]), *task.hidden]
    if file.name == TASK_FILE and Path(workspace).parent == file.parent.resolve():
        hidden += [str(path) for path in sorted(file.parent.iterdir()) if place(str(path)) != workspace]
    if held_out and held_out.files:
        held_out = replace(held_out, files=place(held_out.files))
        hidden.append(held_out.files)
    if task.commit and not task.is_remote:
        hidden.append(workspace)  # its later commits may hold the answer
    paths = tuple(dict.fromkeys(map(place, hidden)))
    return replace(task, workspace=workspace, held_out=held_out, hidden=paths)


def _from_swebench(instance: dict[str, Any], mirror: str | None) -> dict[str, Any]:
    """Convert an instance to task fields. Its gold patch and hints are dropped, and its tests held out."""
    if missing := [name for name in _SWEBENCH_FIELDS if not isinstance(instance.get(name), str)]:
        raise UsageError(f"The SWE-bench instance has no {' or '.join(missing)}.")
    tests = [test for name in ("FAIL_TO_PASS", "PASS_TO_PASS") for test in _tests(instance, name)]
    return {
        "id": instance["instance_id"],
        "workspace": _repository(instance["repo"].strip(), mirror),
        "commit": instance["base_commit"],
        "objective": instance["problem_statement"],
        "held_out": {"patch": instance.get("test_patch", ""), "tests": tests},
        **{name: instance[name] for name in ("setup", "check", "protect") if name in instance},
    }


def _tests(instance: dict[str, Any], name: str) -> list[Any]:
    """The published sets keep each list as JSON text."""
    tests = instance.get(name) or []
    try:
        tests = replace_surrogates(json.loads(tests)) if isinstance(tests, str) else tests
    except (ValueError, RecursionError):
        tests = None
    if not isinstance(tests, list):
        raise UsageError(f"{name} is not a list of tests.")
    return tests


def _repository(repo: str, mirror: str | None) -> str:
    if not re.fullmatch(r"\w[\w.-]*/(?!\.+$)[\w.-]+", repo):
        raise UsageError(f"The repo must be owner/name, not {repo!r}.")
    if mirror is None:
        return f"https://github.com/{repo}.git"
    if "{repo}" in mirror:
        place = mirror.replace("{repo}", repo)
        return place if ":" in place else os.path.abspath(os.path.expanduser(place))
    names = (repo, repo.replace("/", "__"), repo.partition("/")[2])
    for name in (name + ending for name in names for ending in ("", ".git")):
        place = os.path.abspath(os.path.join(os.path.expanduser(mirror), name))
        if os.path.isdir(place):
            return place
    raise UsageError(f"{mirror} has no mirror of {repo}. Clone it there as {names[1]}.")
