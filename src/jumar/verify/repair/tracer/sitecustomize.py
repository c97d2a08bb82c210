"""Records which of the project's lines each test runs. It runs in the user's Python, 3.8 or later."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from types import FrameType
from typing import Any

_SECONDS_TO_GET_STUCK = 1.0


def _trace(root: str, report: str, hung: list[str]) -> None:
    test: list[str] = []
    waiting: set[tuple[str, int]] = set()  # run by setup code, before its test began
    seen: set[tuple[str, int]] = set()
    stuck = False

    def record(line: tuple[str, int]) -> None:
        seen.add(line)
        with open(report, "a") as file:
            file.write(json.dumps([*test, *line, stuck]) + "\n")

    def on_line(frame: FrameType, event: str, _: object) -> Any:
        if event == "line" and (line := (frame.f_code.co_filename, frame.f_lineno)) not in seen:
            (record if test else waiting.add)(line)
        return on_line

    def in_test(frame: FrameType, event: str, _: object) -> Any:
        if event == "return":
            test.clear()
            seen.clear()
        return in_test

    def catch_stuck(thread: int) -> None:
        """Record where the hanging test is, and exit without waiting for it."""
        nonlocal stuck
        time.sleep(_SECONDS_TO_GET_STUCK)
        stuck = True
        seen.clear()
        time.sleep(_SECONDS_TO_GET_STUCK / 10)
        frame: FrameType | None = sys._current_frames()[thread]
        while frame and not frame.f_code.co_filename.startswith(root):
            frame = frame.f_back
        if frame and test:
            record((frame.f_code.co_filename, frame.f_lineno))
        os._exit(1)

    def on_call(frame: FrameType, _event: str, _: object) -> Any:
        code = frame.f_code
        if not code.co_filename.startswith(root) or "site-packages" in code.co_filename:
            return None
        if test or not code.co_name.startswith("test"):
            return on_line
        owner = frame.f_locals.get("self")
        test.extend(["" if owner is None else type(owner).__name__, code.co_name])
        while waiting:
            record(waiting.pop())
        if code.co_name in hung:
            threading.Thread(target=catch_stuck, args=(threading.get_ident(),), daemon=True).start()
        return in_test

    sys.settrace(on_call)


def _reuse_installed_bytecode() -> None:
    """Run the probe's `reuse_installed`. The probe is not on the import path here."""
    names: dict[str, Any] = {}
    with open(os.path.join(os.path.dirname(__file__), "../../probes/python/bytecode.py")) as source:
        exec(source.read(), names)
    names["reuse_installed"]()


if "JUMAR_TRACE_REPORT" in os.environ:
    _reuse_installed_bytecode()
    _root = os.path.join(os.environ["JUMAR_TRACE_ROOT"], "")
    _trace(_root, os.environ["JUMAR_TRACE_REPORT"], os.environ["JUMAR_TRACE_HUNG"].split())
