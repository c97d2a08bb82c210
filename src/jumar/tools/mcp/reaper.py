"""Supervises one MCP server's process. This is a stand-alone script that uses only the standard library.

It reads the command from a socket. When that socket closes, as it does even if jumar is killed, or when
the server exits, it kills every process that the server started. It writes back how the server ended.
"""

import contextlib
import ctypes
import marshal
import os
import select
import signal
import subprocess
import sys
import time

_SHUTDOWN_STEPS = ((0, 0.2), (signal.SIGTERM, 0.5), (signal.SIGKILL, 5.0))
"""Each signal, and how long to wait after it. A server gets a moment to notice EOF first."""
_IGNORED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ)


def child_pids() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def children_remain() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def kill_all(server: int) -> None:
    for number, seconds in _SHUTDOWN_STEPS:
        deadline = time.monotonic() + seconds
        signalled: set[int] = set()
        with contextlib.suppress(OSError):
            os.killpg(server, number)
        while children_remain() and time.monotonic() < deadline:
            # The children of each process that ends become this one's.
            for pid in set(child_pids() if number else ()) - signalled:
                signalled.add(pid)
                with contextlib.suppress(OSError):
                    os.kill(pid, number)
            time.sleep(0.01)


def restore_signals() -> None:
    for number in _IGNORED:
        signal.signal(number, signal.SIG_DFL)


def supervise(harness: int) -> None:
    os.set_inheritable(harness, False)
    for number in _IGNORED:
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":
        for option, value in ((36, 1), (15, b"jumar-keeper")):  # PR_SET_CHILD_SUBREAPER, PR_SET_NAME
            ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)

    with open(harness, "rb", closefd=False) as launch:
        argv, cwd, env = marshal.load(launch)
    try:
        os.chdir(cwd)
        # Not posix_spawn, whose `setsid` is missing from a Python that was built for old systems.
        server = subprocess.Popen(argv, env=env, start_new_session=True, preexec_fn=restore_signals)
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.filename:
            error.filename = os.fsdecode(error.filename)
        os.write(harness, f"It could not be started: {error}.".encode(errors="replace"))
        return
    try:
        os.close(0)
        while harness not in select.select([harness, woken], [], [])[0]:
            os.read(woken, 4096)
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == server.pid:
                    code = os.waitstatus_to_exitcode(child[1])
                    how = f"exited with code {code}" if code >= 0 else f"was ended by signal {-code}"
                    os.write(harness, f"It {how}.".encode())
                    return
    finally:
        kill_all(server.pid)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, OSError):  # the harness has gone
        given = int(sys.argv[1])
        lowest = os.dup(given)  # select() cannot take a high descriptor
        os.close(given)
        supervise(lowest)
