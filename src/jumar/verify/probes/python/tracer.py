"""Records which of the project's lines a test runs, and the values in its functions."""

from __future__ import annotations

import functools
import os
import reprlib
import sys
from types import FrameType
from typing import Any

_MAX_EVENTS = 300_000
_MAX_DESCRIBED_CALLS = 200
# These format a failure, and so call the project's `__repr__` only in the tests that fail.
_FORMATTERS = ("_pytest/assertion/util.py", "_pytest/_io/saferepr.py", "unittest/util.py", "/pprint.py")
_PLAIN = (type(None), bool, int, float, str, bytes, list, tuple, dict, set, frozenset, range, slice)


class _PlainRepr(reprlib.Repr):
    """Shows built-in values, and only the class of any other, whose `__repr__` could do anything."""

    def repr1(self, value: Any, level: int) -> str:
        return super().repr1(value, level) if type(value) in _PLAIN else f"<{type(value).__name__}>"


class Tracer:
    """Traces the current thread from `start` to `stop`."""

    def __init__(self, root: str, *, details: bool) -> None:
        """With `details`, it also notes values, and which line of the test led to each line."""
        self._root, self._details = root, details
        self._lines: dict[tuple[str, int], list[int]] = {}
        self._calls: dict[tuple[str, int], dict[str, Any]] = {}
        self._test_frame: FrameType | None = None
        self._events = 0
        self._is_formatting = False
        self._repr = _PlainRepr().repr

    def start(self) -> None:
        sys.settrace(self._on_call)

    def stop(self) -> dict[str, Any]:
        """Return what `repair/screen.py` reads as a `Trace`."""
        sys.settrace(None)
        lines = [
            [_project_path(self._root, file), line, *facts] for (file, line), facts in self._lines.items()
        ]
        return {"lines": lines, "calls": list(self._calls.values())}

    def _on_call(self, frame: FrameType, _event: str, _: object) -> Any:
        code = frame.f_code
        if self._is_formatting:
            return None
        if not _project_path(self._root, code.co_filename):
            self._is_formatting = code.co_filename.endswith(_FORMATTERS)
            return self._until_formatted if self._is_formatting else None
        if self._details and self._test_frame is None and code.co_name.startswith("test"):
            self._test_frame = frame
        elif self._details:
            self._note_call(frame)
        return self._on_line

    def _until_formatted(self, _frame: FrameType, event: str, _: object) -> Any:
        self._is_formatting = event != "return"
        return self._until_formatted

    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "line" and frame.f_lineno:  # an empty module has a line 0
            test_line = self._test_frame.f_lineno or 0 if self._test_frame else 0
            facts = self._lines.setdefault((frame.f_code.co_filename, frame.f_lineno), [0, test_line, 0])
            facts[0] += 1
            facts[2] = test_line
            self._events += 1
            if self._events > _MAX_EVENTS:
                sys.settrace(None)
        elif event == "return" and self._details:
            self._note_return(frame)
        return self._on_line

    def _note_call(self, frame: FrameType) -> None:
        code = frame.f_code
        place = {"file": _project_path(self._root, code.co_filename), "line": code.co_firstlineno}
        call = self._calls.setdefault(
            (code.co_filename, code.co_firstlineno), {**place, "calls": 0, "returns": 0}
        )
        if code.co_name.startswith("<"):  # a comprehension, a lambda or a module
            return
        call["calls"] += 1
        if call["calls"] <= _MAX_DESCRIBED_CALLS:
            names, values = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], frame.f_locals
            call["arguments"] = {name: self._repr(values.get(name)) for name in names}

    def _note_return(self, frame: FrameType) -> None:
        code = frame.f_code
        call = self._calls.get((code.co_filename, code.co_firstlineno))
        if call and call["returns"] < _MAX_DESCRIBED_CALLS and code.co_name != "<module>":
            call["returns"] += 1
            types = call.setdefault("types", {})
            for name, value in frame.f_locals.items():
                types[name] = sorted({*types.get(name, ()), type(value).__name__})


@functools.lru_cache(maxsize=None)  # noqa: UP033 (Python 3.8 has no functools.cache)
def _project_path(root: str, file: str) -> str:
    """Return a file's path within the project, or "" if it is not the project's own code."""
    if file.startswith("<") or "site-packages" in file:
        return ""
    file = os.path.realpath(file)
    return file[len(root) + 1 :] if file.startswith(root + os.sep) else ""
