"""Keeps a test runner loaded, and forks it for each run, so that many short runs start quickly.

`evidence/worker.py` writes each request's variables to a FIFO, and reads the exit code from another.
"""

from __future__ import annotations

import gc
import importlib.util
import json
import os
import sys

from . import line_hits


def serve(variable: str = "JUMAR_WORKER") -> None:
    """Return at once in an ordinary run. In a worker, return only in each forked child."""
    directory = os.environ.pop(variable, None)
    if not directory:
        return
    with open(os.path.join(directory, "changed")) as listing:
        changed = set(map(os.path.realpath, json.load(listing)))
    loaded = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    if any(os.path.realpath(file) in changed for file in loaded if isinstance(file, str)):
        os._exit(1)  # every child would run this version of the file
    has_coverage = "_pytest" in sys.modules and importlib.util.find_spec("pytest_cov") is not None
    requests, replies = (os.path.join(directory, name) for name in ("requests", "replies"))
    os.mkfifo(replies)
    os.mkfifo(requests)
    gc.freeze()  # or each child copies every page when it collects garbage
    while True:
        with open(requests) as request:
            variables = json.load(request)
        child = os.fork()
        if child == 0:
            os.environ.update(variables)
            if has_coverage:
                os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "") + " --no-cov"
            importlib.invalidate_caches()
            line_hits.install()
            return
        status = os.waitpid(child, 0)[1]
        with open(replies, "w") as reply:
            print(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status), file=reply)
