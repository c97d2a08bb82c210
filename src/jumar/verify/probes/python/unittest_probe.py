"""Follows unittest, under whichever runner class: it listens to the result that the outermost suite gets."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .recorder import WHOLE_RUN, Recorder, describe
from .screen import Screen, describe_failure, open_screen
from .selection import Selection
from .worker import serve

__unittest = True  # keeps these frames out of unittest's tracebacks

_FIXTURE = re.compile(r"(setUp|tearDown)(?:Class|Module) \((.+)\)")


def attach(unittest: Any) -> None:
    unittest.TestProgram.parseArgs = _loading(unittest.TestProgram.parseArgs)
    unittest.BaseTestSuite.__call__ = _running(unittest.BaseTestSuite.__call__)
    unittest.TestSuite.run = _running(unittest.TestSuite.run)
    unittest.TestLoader._match_path = _skipping_files(unittest.TestLoader._match_path)


def _skipping_files(matches: Any) -> Any:
    """Discovery imports only the selected files, if it would find each of them by its name."""

    def is_wanted(loader: Any, name: str, path: str, pattern: str) -> bool:
        selection = Selection.read()
        if not selection or selection.has_repeats:
            return bool(matches(loader, name, path, pattern))
        in_root = os.path.realpath(path).startswith(selection.root + os.sep)
        found_by_name = (matches(loader, os.path.basename(file), file, pattern) for file in selection.files)
        if in_root and all(found_by_name):
            return os.path.realpath(path) in selection.files
        return bool(matches(loader, name, path, pattern))

    return is_wanted


def _keep_selected(suite: Any, selection: Selection) -> None:
    for tests in _lists_in(suite):
        kept = []
        for test in tests:
            if hasattr(test, "_tests"):
                _keep_selected(test, selection)
                kept.append(test)
            elif _is_selected(_identify(test)["name"], selection):
                kept.append(test)
        tests[:] = kept


def _is_selected(name: str, selection: Selection) -> bool:
    """A module's own id stands for its failure to load, and now for all its tests."""
    parts = name.split(".")
    return any(".".join(parts[:end]) in selection for end in range(1, len(parts) + 1))


def _loading(parse: Any) -> Any:
    @functools.wraps(parse)
    def parse_and_load(program: Any, *args: Any, **kwargs: Any) -> Any:
        serve()
        open_screen()
        recorder = Recorder.claim("unittest")
        try:
            return parse(program, *args, **kwargs)
        except Exception as error:  # for a module given by name, unittest catches only ImportError
            if recorder:
                name = " ".join(getattr(program, "testNames", None) or ["unittest"])
                failure = describe(error)
                file = _module_file(name)
                recorder.write(key=name, name=name, file=file, status="failed", load_error=True, **failure)
                recorder.note_partial()
            raise
        finally:
            if recorder:
                recorder.release()

    return parse_and_load


def _running(run: Any) -> Any:
    @functools.wraps(run)
    def run_and_listen(suite: Any, result: Any, *args: Any, **kwargs: Any) -> Any:
        recorder = Recorder.claim("unittest")
        if not recorder:
            return run(suite, result, *args, **kwargs)
        try:
            selection = Selection.read()
            if selection:
                _keep_selected(suite, selection)
                # Or Python 3.12 fails a run of no tests, and a later part of the command never starts.
                if not any(_tests_in(suite)):
                    result.testsRun += 1
                screen = open_screen()
                if screen and any(_tests_in(suite)):
                    _serve_screen(screen, suite)
            with _Listener(recorder, suite).on(result):
                return run(suite, result, *args, **kwargs)
        finally:
            recorder.release()

    return run_and_listen


def _serve_screen(screen: Screen, suite: Any) -> None:
    """Hand the tests to the screen, in place of running them."""
    unittest = sys.modules["unittest"]
    tests = {_identify(test)["name"]: test for test in _tests_in(suite)}

    def run_test(name: str, _next: str) -> str:
        result = unittest.TestResult()
        result._exc_info_to_string = lambda error, _: describe_failure(error[1])
        unittest.TestSuite([tests[name]]).run(result)
        return next((str(text) for _, text in (*result.failures, *result.errors, *result.skipped)), "")

    screen.serve(tests, run_test)


class _Listener:
    """Wraps the methods of a unittest result object, and writes a record for each test."""

    def __init__(self, recorder: Recorder, suite: Any) -> None:
        self._recorder = recorder
        self._planned: list[dict[str, Any]] = []
        with contextlib.suppress(Exception):
            self._planned = [_identify(test) for test in _tests_in(suite)]
        self._count = 0
        self._current: dict[str, Any] = {}
        self._test: Any = None

    @contextlib.contextmanager
    def on(self, result: Any) -> Iterator[None]:
        listeners: dict[str, Callable[..., None]] = {
            "startTest": self._start,
            "stopTest": self._stop,
            "addSuccess": lambda test: self._note(test, "passed"),
            "addSkip": lambda test, reason: self._note(test, "skipped"),
            "addExpectedFailure": lambda test, error: self._note(test, "skipped"),
            "addUnexpectedSuccess": lambda test: self._note(test, "failed", message="unexpected success"),
            "addError": self._fail,
            "addFailure": self._fail,
            "addSubTest": self._subtest,
        }
        before = dict(getattr(result, "__dict__", {}))
        for name, listener in listeners.items():
            with contextlib.suppress(AttributeError):
                setattr(result, name, _tee(listener, getattr(result, name)))
        self._recorder.write(key=WHOLE_RUN, name="unittest", status="running", partial=True)
        yield
        if getattr(result, "shouldStop", False) and self._count < len(self._planned):
            self._recorder.note_partial()
        self._recorder.write(key=WHOLE_RUN, status="absent")
        for name in listeners:
            with contextlib.suppress(AttributeError):
                if name in before:
                    setattr(result, name, before[name])
                else:
                    delattr(result, name)

    def _begin(self, identity: dict[str, Any]) -> None:
        self._count += 1
        self._current = {**identity, "key": str(self._count), "parent": WHOLE_RUN, "status": "running"}

    def _start(self, test: Any) -> None:
        self._test = test
        self._begin(_identify(test))
        self._recorder.write(**self._current)

    def _stop(self, test: Any) -> None:
        if test is self._test:
            self._test = None
            self._recorder.write(**self._current)

    def _fail(self, test: Any, error: Any) -> None:
        failure = describe(error[1])
        if _is_load_failure(test):  # the loader has put the real traceback into a message
            text = str(error[1]).strip()
            failure = {"message": text.rpartition("\n")[2], "trace": text}
        self._note(test, "failed", load_error=_is_load_failure(test), **failure)

    def _subtest(self, test: Any, subtest: Any, error: Any) -> None:
        if error:
            self._fail(test, error)

    def _note(self, test: Any, status: str, **details: Any) -> None:
        if self._test is None:
            self._note_outside_a_test(test, status, details)
        elif self._current["status"] != "failed":
            self._current.update(details, status=status)
            if status == "failed":
                self._recorder.write(**self._current)

    def _note_outside_a_test(self, test: Any, status: str, details: dict[str, Any]) -> None:
        """Apply a class or module setup's result to all its tests, and a teardown's to the last one."""
        fixture = _FIXTURE.fullmatch(test.id())
        if fixture and fixture[1] == "tearDown" and self._current:
            if status == "failed" and self._current["status"] != "failed":
                self._current.update(details, status=status)
                self._recorder.write(**self._current)
            return
        scope = _without_main(fixture[2] + ".") if fixture else None
        covered = [planned for planned in self._planned if scope and planned["name"].startswith(scope)]
        for identity in covered or [_identify(test)]:
            self._begin(identity)
            self._current.update(details, status=status)
            self._recorder.write(**self._current)


def _tee(listener: Callable[..., None], method: Any) -> Any:
    def both(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Exception):
            listener(*args, *kwargs.values())
        return method(*args, **kwargs)

    return both


def _tests_in(suite: Any) -> Iterator[Any]:
    for tests in _lists_in(suite):
        for test in tests:
            yield from _tests_in(test) if hasattr(test, "_tests") else [test]


def _lists_in(suite: Any) -> list[list[Any]]:
    """Return a suite's lists of tests. Iterating would use up a lazy suite. Django's has `subsuites`."""
    lists = (getattr(suite, name, None) for name in ("_tests", "subsuites"))
    return [each for each in lists if isinstance(each, list)]


def _is_load_failure(test: Any) -> bool:
    return type(test).__name__ == "_FailedTest"


def _identify(test: Any) -> dict[str, Any]:
    if type(test).__module__ == "unittest.loader":  # stands in for a module that failed or was skipped
        return {"name": test._testMethodName, "file": _module_file(test._testMethodName)}
    doctest_file = getattr(getattr(test, "_dt_test", None), "filename", None)
    file = doctest_file or getattr(sys.modules.get(type(test).__module__), "__file__", None)
    return {"name": _without_main(test.id()), "file": os.path.abspath(file) if file else ""}


def _without_main(name: str) -> str:
    script = getattr(sys.modules["__main__"], "__file__", None)
    if script and name.startswith("__main__."):
        return str(os.path.splitext(os.path.basename(script))[0] + name[len("__main__") :])
    return name


def _module_file(name: str) -> str:
    for directory in sys.path:
        for ending in (".py", "/__init__.py"):
            file = os.path.abspath(os.path.join(directory, name.replace(".", "/") + ending))
            if os.path.isfile(file):
                return file
    return ""
