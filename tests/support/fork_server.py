"""Runs the `jumar` command in a process that is forked from one with jumar loaded.

Imports are most of a short command's time. A test of how jumar starts must use a new interpreter instead.
"""

import contextlib
import functools
import gc
import importlib
import os
import pickle
import pkgutil
import select
import signal
import socket
import subprocess
import sys

_PRELOADED = (
    *("agent", "bootstrap", "checkpoints", "context", "frontends.cli", "frontends.shared", "hooks"),
    *("session", "storage", "verify", "permissions", "models.adapters", "workspace.backends.bubblewrap"),
)
_LIBRARIES = ("httpx2", "httpcore2", "anyio._backends._asyncio", "tree_sitter_bash", "pathspec")


class ForkedCommand:
    """One running command. `files` are its stdin, stdout and stderr."""

    def __init__(self, arguments, directory, environ, files):
        self._status, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_server(), [b"."], [theirs.fileno(), *(file.fileno() for file in files)])
        self._status.sendall(pickle.dumps(([os.fspath(word) for word in arguments], directory, environ)))
        self._code = None

    def wait(self, seconds):
        """Return the exit code, or None if it still runs."""
        if self._code is None and select.select([self._status], [], [], seconds)[0]:
            with self._status:
                self._code = int(self._status.recv(16))
        return self._code

    def kill(self):
        with contextlib.suppress(OSError):
            self._status.shutdown(socket.SHUT_WR)


@functools.cache
def _server():
    """The server ends when this process does, since that closes its socket."""
    ours, theirs = socket.socketpair()
    with theirs:
        subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=theirs, stdout=subprocess.DEVNULL, env={"LANG": "C.UTF-8"}
        )
    return ours


def _serve():
    import jumar
    from jumar.frontends.cli.main import main

    for module in pkgutil.walk_packages(jumar.__path__, "jumar."):
        if module.name.removeprefix("jumar.").startswith(_PRELOADED) and ".probes" not in module.name:
            importlib.import_module(module.name)
    for name in _LIBRARIES:
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while (descriptors := socket.recv_fds(requests, 1, 4)[1]) and os.fork():
            for descriptor in descriptors:
                os.close(descriptor)
    if descriptors:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        _become_the_command(*descriptors)
        sys.exit(main())


def _become_the_command(status, *files):
    """Return in a new process. This one stays, to kill it on request and to report its exit code."""
    with socket.socket(fileno=status) as channel:
        with channel.makefile("rb") as request:
            arguments, directory, environ = pickle.load(request)
        if child := os.fork():
            with contextlib.suppress(OSError):
                while not (ended := os.waitpid(child, os.WNOHANG))[0]:
                    if select.select([channel], [], [], 0.005)[0]:
                        os.kill(child, signal.SIGKILL)
                channel.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))
            os._exit(0)
    for number, descriptor in enumerate(files):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdout = open(1, "w", buffering=1, closefd=False)  # noqa: SIM115
    sys.argv = ["jumar", *arguments]
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environ)


if __name__ == "__main__":
    _serve()
