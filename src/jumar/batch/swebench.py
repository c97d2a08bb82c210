"""SWE-bench's instances and predictions."""

import json
import os
import re
from typing import Any

from jumar.util.errors import UsageError
from jumar.util.text import replace_surrogates

_REQUIRED = ("repo", "base_commit", "problem_statement")


def from_instance(instance: dict[str, Any], mirror: str | None) -> dict[str, Any]:
    """Convert an instance to task fields. Its gold patch and hints are dropped, and its tests held out."""
    if missing := [name for name in _REQUIRED if not isinstance(instance.get(name), str)]:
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


def prediction(task_id: str, model: str, patch: str) -> dict[str, str]:
    # SWE-bench makes a directory of the model's name.
    return {"instance_id": task_id, "model_name_or_path": f"jumar/{model or 'none'}", "model_patch": patch}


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
