"""Follows doctest when it runs by itself. Under pytest or unittest, their probes report the doctests."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from .recorder import Recorder


def attach(doctest: Any) -> None:
    run = doctest.DocTestRunner.run

    @functools.wraps(run)
    def run_and_record(
        runner: Any, test: Any, compileflags: Any = None, out: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        recorder = Recorder.claim("doctest") if test.examples else None
        if not recorder:
            return run(runner, test, compileflags, out, *args, **kwargs)
        write = out or sys.stdout.write
        printed: list[str] = []

        def write_and_keep(text: str) -> None:
            printed.append(text)
            write(text)

        file = os.path.abspath(test.filename) if test.filename else ""
        identity = {"key": test.name, "name": test.name, "file": file}
        recorder.write(status="running", **identity)
        try:
            result = run(runner, test, compileflags, write_and_keep, *args, **kwargs)
        finally:
            recorder.release()
        if result.failed:
            text = "".join(each for each in printed if each.startswith("*")).replace("*" * 70 + "\n", "")
            recorder.write(status="failed", message=text.partition("\n")[2], trace=text, **identity)
        else:
            recorder.write(status="passed", **identity)
        return result

    doctest.DocTestRunner.run = run_and_record
