"""Runs the `jumar` command in a process that is forked from one with jumar loaded, to save the imports."""

import multiprocessing
import os
import sys

from jumar.frontends.cli.main import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["support.campaign.preload", __name__])


class Command:
    """One running command. Its output goes to a file, which must be on a disk that never fills."""

    def __init__(self, arguments, directory, environ, output):
        self.arguments, self._output = arguments, output
        output.write_text("")
        self._process = _CONTEXT.Process(target=_run, args=(arguments, directory, environ, output))
        self._process.start()
        self.kill = self._process.kill

    def wait(self, seconds):
        """Return the exit code, or None if it still runs."""
        self._process.join(seconds)
        return self._process.exitcode

    @property
    def output(self):
        return self._output.read_text(errors="replace")


def _run(arguments, directory, environ, output):
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environ)
    descriptor = os.open(output, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main(arguments))
