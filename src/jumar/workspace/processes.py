"""The client of supervisor.py: starts commands in the sandbox, and follows them until they end."""

import asyncio
import contextlib
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from jumar.core.protocols.workspace import ExitStatus, OutputSink
from jumar.util.errors import JumarError
from jumar.util.text import clean_output

_CHUNK = 1 << 16
_START_SECONDS = 30
_STOP_SECONDS = 0.8
_KILLED = 128 + signal.SIGKILL


class SandboxError(JumarError):
    """The supervisor could not be started in this sandbox."""


class SupervisorClient:
    """Starts and talks to one supervisor process. `argv_prefix` runs it in the sandbox.

    `on_change` is called when a command exits and when its last process is gone. Its argument is a notice if
    the command exceeded a limit.
    """

    def __init__(
        self, argv_prefix: Sequence[str], limits: tuple[int, int], on_change: Callable[[str | None], None]
    ) -> None:
        self._limits = limits
        self._on_change = on_change
        self._socket, child_end = socket.socketpair()
        self._socket.setblocking(False)
        self._idle: list[socket.socket] = []
        self._running: set[LocalProcess] = set()
        script = Path(__file__).with_name("supervisor.py")
        command = [*argv_prefix, os.path.realpath(sys.executable), "-ISB", str(script)]
        with child_end:
            try:
                self._child = subprocess.Popen(
                    [*command, str(child_end.fileno()), *map(str, limits)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    pass_fds=[child_end.fileno()],
                    # Commands can read this process's environment, so it holds nothing of the user's.
                    env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
                    cwd="/",
                    start_new_session=True,
                )
            except OSError as error:
                self._socket.close()
                raise SandboxError(str(error)) from None

    async def ready(self) -> None:
        """Wait until the supervisor has started. Raises `SandboxError`."""
        try:
            async with asyncio.timeout(_START_SECONDS):
                if await asyncio.get_running_loop().sock_recv(self._socket, 16):
                    return
        except TimeoutError:
            raise SandboxError(f"it did not start within {_START_SECONDS} seconds") from None
        stderr = clean_output(self._child.communicate()[1]).strip()
        raise SandboxError(stderr.splitlines()[-1] if stderr else "it ended at once")

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def start(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        sink: OutputSink,
        errors: OutputSink | None,
    ) -> "LocalProcess":
        """Start a command. `argv[0]` is the program's full path."""
        names = [os.fsencode(arg) for arg in (os.path.basename(argv[0]), *argv[1:])]
        variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
        request = marshal.dumps((os.fsencode(argv[0]), names, os.fsencode(cwd), variables))
        process = LocalProcess(self._take_reaper(), request, sink, errors, self._on_finished, self._notify)
        self._running.add(process)
        return process

    def new_socket(self) -> socket.socket:
        """Return a TCP socket that belongs to the sandbox's network."""
        self._socket.settimeout(_START_SECONDS)
        self._socket.sendall(b"S")
        fds = socket.recv_fds(self._socket, 1, 1)[1]
        if not fds:
            raise OSError("the sandbox has ended")
        os.set_inheritable(fds[0], False)
        return socket.socket(fileno=fds[0])

    async def aclose(self) -> None:
        try:
            await asyncio.gather(*(process.stop() for process in list(self._running)))
        finally:
            for process in list(self._running):
                process.abandon()
            for connection in (*self._idle, self._socket):
                connection.close()
            try:
                self._child.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self._child.kill()
                self._child.wait()
            if self._child.stderr:
                self._child.stderr.close()

    def _take_reaper(self) -> socket.socket:
        """Return the socket of an idle reaper, or of a new one."""
        while self._idle:
            reaper = self._idle.pop()
            try:
                reaper.recv(1, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return reaper
            except OSError:
                pass
            reaper.close()  # killed while it was idle
        parent_end, child_end = socket.socketpair()
        # If the supervisor has just died, the command shows as killed and the next one restarts it.
        with child_end, contextlib.suppress(OSError):
            socket.send_fds(self._socket, [b"N"], [child_end.fileno()])
        return parent_end

    def _notify(self, exceeded: bytes | None) -> None:
        processes, mib = self._limits
        what = f"{processes:,} processes (sandbox.limits.processes)"
        if exceeded == b"memory":
            what = f"{mib:,} MiB of memory (sandbox.limits.memoryMiB)"
        self._on_change(f"A command was ended for using more than {what}." if exceeded else None)

    def _on_finished(self, process: "LocalProcess", reaper: socket.socket | None) -> None:
        self._running.discard(process)
        if reaper is not None:
            self._idle.append(reaper)


class _Pipe:
    """Passes what a process writes to a sink."""

    def __init__(self, sink: OutputSink) -> None:
        self._sink = sink
        self._fd, self.write_end = os.pipe()
        os.set_blocking(self._fd, False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._fd, self._read)

    def drain(self) -> None:
        # Bounded, since a child left behind may write for ever. No pipe holds more than this.
        for _ in range(17):
            if not self._read():
                return

    def close(self) -> None:
        if self._fd >= 0:
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._fd = -1

    def _read(self) -> bool:
        try:
            data = os.read(self._fd, _CHUNK)
        except OSError:
            return False
        if data:
            self._sink(data)
        else:
            self.close()
        return bool(data)


class LocalProcess:
    """A local command and its descendants, followed through the socket of their reaper."""

    def __init__(
        self,
        reaper: socket.socket,
        request: bytes,
        sink: OutputSink,
        errors: OutputSink | None,
        on_finished: Callable[["LocalProcess", socket.socket | None], None],
        notify: Callable[[bytes | None], None],
    ) -> None:
        self._reaper = reaper
        self._notify = notify
        self._on_finished = on_finished
        self._loop = asyncio.get_running_loop()
        self._partial_line = b""
        self._status = b""
        self._exit: ExitStatus | OSError | None = None
        self._exited = asyncio.Event()
        self._gone = asyncio.Event()
        output, status = _Pipe(sink), _Pipe(self._append_status)
        stderr = _Pipe(errors) if errors else output
        self._pipes = {output, stderr, status}
        # A reaper that has died shows as the end of its socket.
        with contextlib.suppress(OSError):
            socket.send_fds(reaper, [b"R"], [output.write_end, stderr.write_end, status.write_end])
            reaper.sendall(len(request).to_bytes(4, "big") + request)
        for pipe in self._pipes:
            os.close(pipe.write_end)
        self._loop.add_reader(reaper, self._read_messages)

    @property
    def alive(self) -> bool:
        return not self._gone.is_set()

    async def wait(self) -> ExitStatus:
        await self._exited.wait()
        if isinstance(self._exit, ExitStatus):
            return self._exit
        raise self._exit or OSError("the command was lost")

    async def stop(self) -> None:
        if self.alive:
            with contextlib.suppress(OSError):
                self._reaper.send(b"K")
            try:
                async with asyncio.timeout(_STOP_SECONDS):
                    await self._gone.wait()
            except TimeoutError:
                self.abandon()

    def abandon(self) -> None:
        """Disconnect from the reaper, which then kills whatever still runs."""
        if self.alive:
            self._end(reusable=False)
            self._reaper.close()

    def _append_status(self, data: bytes) -> None:
        self._status = (self._status + data)[-8192:]

    def _read_messages(self) -> None:
        try:
            data = self._reaper.recv(4096)
        except OSError:
            data = b""
        if not data:
            self.abandon()
            return
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        for line in lines:
            match line.split():
                case [b"exit", code]:
                    self._set_exit(int(code))
                case [b"error", number]:
                    self._exit = OSError(int(number), os.strerror(int(number)))
                    self._exited.set()
                case [b"over", limit]:
                    self._notify(limit)
                case _:
                    self._end(reusable=True)
        if self.alive:
            self._notify(None)

    def _set_exit(self, code: int) -> None:
        for pipe in self._pipes:
            pipe.drain()
        if not self._exited.is_set():
            self._exit = read_status(code, self._status)
            self._exited.set()

    def _end(self, *, reusable: bool) -> None:
        self._set_exit(_KILLED)
        for pipe in self._pipes:
            pipe.close()
        self._loop.remove_reader(self._reaper)
        self._gone.set()
        self._on_finished(self, self._reaper if reusable else None)
        self._notify(None)


def read_status(code: int, status: bytes) -> ExitStatus:
    """Build the result from an exit code and what prelude.sh wrote."""
    match status.rsplit(b"\0", 2):
        case [_, numbers, cwd] if all(number.isdigit() for number in numbers.split()):
            stages = tuple(map(int, numbers.split()))
            # After `exit N`, bash still holds the statuses of an earlier pipeline.
            current = len(stages) > 1 and code in stages
            return ExitStatus(code, stages if current else (), os.fsdecode(cwd) or None)
    return ExitStatus(code)
