"""Runs one command in the VM, and adopts its orphans, so as to know exactly which processes it left.

It prints lines, in base64 because the SDK takes all output for text: `out DATA`, then `error ERRNO` or
`exit CODE LEFT STATUS`, where LEFT says whether processes remain. It ends when none does. Any input, or
the end of input, makes it stop them all.
"""

import base64
import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from jumar.workspace.supervisor import GRACE_SECONDS, STATUS_FD, adopt_orphans, descendants, send_signal

_HOME = Path(__file__).parents[1]
_CHUNK = 1 << 16
_MAX_ARGUMENT_BYTES = 100_000
_LINGER_SECONDS = 0.05  # lets a process such as a pipe's last reader finish


def main() -> None:
    text = sys.argv[1]
    request = json.loads(text if text.startswith("{") else Path(text).read_text())
    try:
        os.chdir(next(filter(os.path.isdir, request["folders"]), request["folders"][0]))
    except OSError as error:
        _send(b"error %d" % (error.errno or 0))
        return
    GuestReaper(request).serve()


class GuestReaper:
    """Runs the command, forwards its output, and reports when it and its descendants have ended."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.ended = adopt_orphans()
        self.output, output = os.pipe()
        self.status, status = os.pipe()
        self.parent = os.fork()
        if not self.parent:
            _run_shell(request, output, status)
        # This process keeps the write ends open, so that the pipes never report end of file.
        os.set_blocking(self.output, False)
        os.set_blocking(self.status, False)
        self.code: int | None = None
        self.kill_at: float | None = None

    def serve(self) -> None:
        while self.reap() and self.code is None:
            self.step(None)
        deadline = time.monotonic() + _LINGER_SECONDS
        while (left := self.reap()) and (self.kill_at or time.monotonic() < deadline):
            self.step(0.005)
        self.drain()
        status = base64.b64encode(_read(self.status)[-8192:])
        _send(b"exit %d %d %s" % (self.code or 0, left, status))
        while self.reap():
            self.step(None)
        self.drain()

    def step(self, seconds: float | None) -> None:
        watched = [self.output, self.ended] if self.kill_at else [self.output, self.ended, 0]
        ready = select.select(watched, [], [], 0.005 if self.kill_at else seconds)[0]
        if self.ended in ready:
            os.read(self.ended, 4096)
        if self.output in ready:
            self.forward(_CHUNK)
        if 0 in ready:
            self.stop()
        if self.kill_at and time.monotonic() > self.kill_at:
            send_signal(descendants(), signal.SIGKILL)

    def stop(self) -> None:
        self.kill_at = self.kill_at or time.monotonic() + GRACE_SECONDS
        send_signal(descendants(), signal.SIGTERM)

    def reap(self) -> bool:
        """Collect the children that have ended. Returns whether any process is left."""
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self.parent:
                    self.code = _shell_code(os.waitstatus_to_exitcode(child[1]))
                    if os.WIFSIGNALED(child[1]):
                        self.stop()
        except ChildProcessError:
            return False
        return True

    def drain(self) -> None:
        self.forward(fcntl.fcntl(self.output, fcntl.F_GETPIPE_SZ))

    def forward(self, size: int) -> None:
        if data := _read(self.output, size):
            _send(b"out " + base64.b64encode(data))


def _run_shell(request: dict[str, Any], output: int, status: int) -> None:
    """Run the shell from an intermediate process, so that `kill $PPID` does not hit the reaper."""
    code = 127
    try:
        signal.signal(signal.SIGTERM, lambda *_: None)
        os.dup2(status, STATUS_FD)
        arguments = ["-c", request["script"]]
        source = request["script"].encode()
        if len(source) > _MAX_ARGUMENT_BYTES:
            arguments = [f"{_HOME}/script-{os.getpid()}.sh"]
            Path(arguments[0]).write_bytes(source)
        code = subprocess.call(
            ["/bin/bash", "--noprofile", "--norc", *arguments],
            env={**request["env"], "BASH_ENV": f"{_HOME}/prelude.sh", "PWD": os.getcwd()},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[STATUS_FD],
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        os.write(output, f"bash could not be started: {error}\n".encode())
    finally:
        os._exit(_shell_code(code))


def _shell_code(code: int) -> int:
    return code if code >= 0 else 128 - code


def _read(fd: int, size: int = _CHUNK) -> bytes:
    try:
        return os.read(fd, size)
    except BlockingIOError:
        return b""


def _send(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()
