"""Follows tox, nox and their like, which give the tests an environment without the probe's variables."""

from __future__ import annotations

import functools
import os
import subprocess
from typing import Any

from .recorder import DIR_VARIABLE

_PROBE_DIR = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def attach(module: Any) -> None:
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_with_probe(process: Any, *args: Any, **kwargs: Any) -> None:
        # The variable is gone while a runner runs, so a test of tox itself sees no difference.
        if kwargs.get("env") is not None and DIR_VARIABLE in os.environ:
            kwargs["env"] = _with_probe(dict(kwargs["env"]))
        start(process, *args, **kwargs)

    subprocess.Popen.__init__ = start_with_probe  # type: ignore[method-assign,assignment]


def _with_probe(env: dict[str, str]) -> dict[str, str]:
    for name, value in os.environ.items():
        if name.startswith("JUMAR_") or name in ("PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE"):
            env.setdefault(name, value)
    paths = [path for path in env.get("PYTHONPATH", "").split(os.pathsep) if path and path != _PROBE_DIR]
    env["PYTHONPATH"] = os.pathsep.join([_PROBE_DIR, *paths])
    return env
