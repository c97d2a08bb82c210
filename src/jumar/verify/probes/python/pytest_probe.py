"""Follows pytest. It joins as a plugin object, which no option or setting can block or trip over."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any

from .bytecode import installed_copy
from .recorder import WHOLE_RUN, Recorder, describe
from .screen import Screen, describe_failure, open_screen
from .selection import Selection
from .worker import serve

_INTERRUPTED, _INTERNAL_ERROR, _NO_TESTS = 2, 3, 5


def attach(module: Any) -> None:
    prepare = module._prepareconfig
    # Added for the case that the probe is lost, so that the output names each test.
    fallback = os.environ.pop("JUMAR_PYTEST_FALLBACK", None)
    if fallback and "PYTEST_ADDOPTS" in os.environ:
        os.environ["PYTEST_ADDOPTS"] = os.environ["PYTEST_ADDOPTS"].replace(fallback, "", 1)

    def prepare_and_join(*args: Any, **kwargs: Any) -> Any:
        serve()
        screen = open_screen()
        recorder = Recorder.claim("pytest")
        if recorder and sys.pycache_prefix:
            _reuse_rewritten_plugins()
        try:
            config = prepare(*args, **kwargs)
        except BaseException as error:
            if recorder:
                if isinstance(error, module.ConftestImportFailure):
                    failure = describe(error.__cause__ or error)
                    file = str(error.path)
                    recorder.write(key=file, file=file, status="failed", load_error=True, **failure)
                    recorder.note_partial()
                recorder.release()
            raise
        if recorder or "PYTEST_XDIST_WORKER" in os.environ:
            config.pluginmanager.register(_TracebackPlugin())
            getattr(config, "_inicache", {})["cache_dir"] = os.path.join(os.path.dirname(__file__), "cache")
        if recorder:
            config.add_cleanup(recorder.release)
            if getattr(config.option, "help", False) or getattr(config.option, "version", False):
                recorder.discard()
            config.pluginmanager.register(_ResultsPlugin(recorder, config))
            if "JUMAR_KEEP_GOING" in os.environ:
                config.option.continue_on_collection_errors = True
            selection = Selection.read()
            # Under loadgroup, ids have a suffix that only xdist's workers add.
            if selection and getattr(config.option, "dist", "") != "loadgroup":
                vars(config.option).update(numprocesses=0, dist="no")
                plugin = _SelectionPlugin if hasattr(sys.modules["pytest"], "Stash") else _OldSelectionPlugin
                config.pluginmanager.register(plugin(selection))
                if screen:
                    config.pluginmanager.register(_ScreenPlugin(screen, selection))
        return config

    module._prepareconfig = prepare_and_join


def _reuse_rewritten_plugins() -> None:
    """pytest compiles plugins by itself, and reads their bytecode by itself too."""
    rewrite: Any = sys.modules.get("_pytest.assertion.rewrite")
    read = getattr(rewrite, "_read_pyc", None)
    if read is None:
        return

    def read_cached_or_installed(source: Any, cached: Any, *args: Any) -> Any:
        copy = None if os.path.exists(cached) else installed_copy(str(cached))
        return read(source, type(cached)(copy) if copy else cached, *args)

    rewrite._read_pyc = read_cached_or_installed


class _TracebackPlugin:
    """Puts a traceback on each failed report, whatever --tb says. xdist carries it to the controller."""

    def pytest_runtest_makereport(self, call: Any) -> Iterator[None]:
        outcome: Any = yield
        if call.excinfo and not outcome.excinfo and outcome.get_result().failed:
            outcome.get_result().jumar_failure = describe(call.excinfo.value)

    vars(pytest_runtest_makereport).update(pytest_impl={"hookwrapper": True})  # as @pytest.hookimpl does


class _SelectionPlugin:
    """Collects only the files of the selected tests, and runs only those tests."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection

    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        return None if self._selection.leads_to_a_file(str(collection_path)) else True

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = filter(self._is_selected, items)

    def _is_selected(self, item: Any) -> bool:
        file = self._selection.files.get(os.path.realpath(_file_of(item)))
        name = item.nodeid.partition("::")[2]
        # A file's own id stands for its failure to load, and now for all its tests.
        return file is not None and (f"{file}::{name}" in self._selection or file in self._selection)

    def pytest_sessionfinish(self, session: Any) -> None:
        if session.exitstatus == _NO_TESTS:  # the tests may be in a later part of the command
            session.exitstatus = 0


class _OldSelectionPlugin(_SelectionPlugin):
    """The same for pytest before version 7, whose hook has another parameter name."""

    def pytest_ignore_collect(self, path: Any) -> bool | None:
        return super().pytest_ignore_collect(path)


class _ScreenPlugin:
    """Hands the collected tests to the screen, in place of running them."""

    def __init__(self, screen: Screen, selection: Selection) -> None:
        self._screen, self._selection = screen, selection
        self._items: dict[str, Any] = {}
        self._failures: list[str] = []

    def pytest_runtestloop(self, session: Any) -> None:
        for item in session.items:
            file = self._selection.files.get(os.path.realpath(_file_of(item)))
            self._items[f"{file}::{item.nodeid.partition('::')[2]}"] = item
        for plugin in session.config.pluginmanager.get_plugins():
            if isinstance(plugin, _TracebackPlugin):
                session.config.pluginmanager.unregister(plugin)
        self._screen.serve(self._items, self._run)

    def _run(self, test_id: str, next_id: str) -> str:
        item = self._items[test_id]
        # pytest's own description of a failure takes longer than most tests.
        item.repr_failure = item._repr_failure_py = lambda info, **_: describe_failure(info.value)
        self._failures.clear()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=self._items.get(next_id))
        return self._failures[0] if self._failures else ""

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed or (report.skipped and not hasattr(report, "context")):
            self._failures.append(str(report.longrepr))


def _file_of(item: Any) -> str:
    return str(getattr(item, "path", None) or item.fspath)


class _ResultsPlugin:
    """Writes a record for each collection error and each test."""

    def __init__(self, recorder: Recorder, config: Any) -> None:
        self._recorder = recorder
        self._root = str(getattr(config, "rootpath", None) or config.rootdir)
        self._files: dict[str, str] = {}
        self._outcomes: dict[str, dict[str, str]] = {}
        self._started = False
        self._finished = 0

    def pytest_itemcollected(self, item: Any) -> None:
        # The node id of a file outside pytest's root directory does not lead to it.
        self._files[item.nodeid] = _file_of(item)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            text = str(report.longrepr)
            marked = [line[1:].strip() for line in text.split("\n") if line.startswith("E  ")]
            message = "\n".join(marked[-5:]) or text
            self._write(report.nodeid, status="failed", load_error=True, message=message, trace=text)
        elif report.skipped:
            self._write(report.nodeid, status="skipped")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if not self._started:
            self._started = True
            self._recorder.write(key=WHOLE_RUN, name="pytest", status="running", partial=True)
        self._outcomes.pop(nodeid, None)
        self._write(nodeid, status="running")

    def pytest_runtest_logreport(self, report: Any) -> None:
        outcome = self._outcomes.setdefault(report.nodeid, {"status": "absent"})
        is_subtest = hasattr(report, "context")
        if outcome["status"] == "failed":
            return
        if report.failed:
            outcome.update(_failure(report), status="failed")
            self._write(report.nodeid, **outcome)
        elif report.skipped and not is_subtest:
            outcome["status"] = "skipped"
        elif report.passed and report.when == "call" and not is_subtest:
            outcome["status"] = "passed"

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._finished += 1
        self._write(nodeid, **self._outcomes.pop(nodeid, {"status": "absent"}))

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        left_tests = self._finished < session.testscollected or (session.shouldfail and not self._started)
        if left_tests or exitstatus in (_INTERRUPTED, _INTERNAL_ERROR):
            self._recorder.note_partial()
        self._recorder.write(key=WHOLE_RUN, status="absent")

    def _write(self, nodeid: str, **fields: Any) -> None:
        path, _, name = nodeid.partition("::")
        file = self._files.get(nodeid) or os.path.join(self._root, path)
        self._recorder.write(key=nodeid, parent=WHOLE_RUN, file=file, name=name, **fields)


def _failure(report: Any) -> dict[str, str]:
    failure = dict(getattr(report, "jumar_failure", None) or {})
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash or not failure:
        failure["message"] = str(crash.message if crash else report.longrepr)
    failure.setdefault("trace", str(report.longrepr))
    return failure
