"""The harness's side of supervisor.py: starting commands, and following them to their end."""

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

from jumar.core.protocols.workspace import Exit, Sink
from jumar.util.errors import JumarError
from jumar.util.text import plain_output

_CHUNK = 1 << 16
_START_SECONDS = 30
_STOP_SECONDS = 0.8
_KILLED = 128 + signal.SIGKILL


class SandboxError(JumarError):
    """The supervisor could not be started in this sandbox."""


class Supervisor:
    """One live sandbox. `wrapper` is the command line that confines what follows it.

    `changed` is called when a command exits and when its last process is gone, with any limit that it met.
    """

    def __init__(
        self, wrapper: Sequence[str], limits: tuple[int, int], changed: Callable[[str | None], None]
    ) -> None:
        self._limits = limits
        self._changed = changed
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self._idle: list[socket.socket] = []
        self._running: set[LocalProcess] = set()
        script = Path(__file__).with_name("supervisor.py")
        with theirs:
            try:
                self._child = subprocess.Popen(
                    [
                        *wrapper,
                        os.path.realpath(sys.executable),
                        "-ISB",
                        script,
                        *map(str, (theirs.fileno(), *limits)),
                    ],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    pass_fds=[theirs.fileno()],
                    # Commands can read this process's environment, so it holds nothing of the user's.
                    env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
                    cwd="/",
                    start_new_session=True,
                )
            except OSError as error:
                self._socket.close()
                raise SandboxError(str(error)) from None

    async def ready(self) -> None:
        try:
            async with asyncio.timeout(_START_SECONDS):
                if await asyncio.get_running_loop().sock_recv(self._socket, 16):
                    return
        except TimeoutError:
            raise SandboxError(f"it did not start within {_START_SECONDS} seconds") from None
        complaint = plain_output(self._child.communicate()[1]).strip()
        raise SandboxError(complaint.splitlines()[-1] if complaint else "it ended at once")

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def start(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], sink: Sink, errors: Sink | None
    ) -> "LocalProcess":
        """`argv[0]` is the program's full path."""
        names = [os.fsencode(word) for word in (os.path.basename(argv[0]), *argv[1:])]
        variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
        request = marshal.dumps((os.fsencode(argv[0]), names, os.fsencode(cwd), variables))
        process = LocalProcess(self._keeper(), request, sink, errors, self._finished, self._exited)
        self._running.add(process)
        return process

    def new_socket(self) -> socket.socket:
        """A TCP socket that belongs to the sandbox's network."""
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

    def _keeper(self) -> socket.socket:
        while self._idle:
            keeper = self._idle.pop()
            try:
                keeper.recv(1, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return keeper
            except OSError:
                pass
            keeper.close()  # killed while it was idle
        ours, theirs = socket.socketpair()
        # If the supervisor has just died, the command shows as killed and the next one starts it anew.
        with theirs, contextlib.suppress(OSError):
            socket.send_fds(self._socket, [b"N"], [theirs.fileno()])
        return ours

    def _exited(self, over: bytes | None) -> None:
        processes, mib = self._limits
        what = f"{processes:,} processes (sandbox.limits.processes)"
        if over == b"memory":
            what = f"{mib:,} MiB of memory (sandbox.limits.memoryMiB)"
        self._changed(f"A command was ended for using more than {what}." if over else None)

    def _finished(self, process: "LocalProcess", keeper: socket.socket | None) -> None:
        self._running.discard(process)
        if keeper is not None:
            self._idle.append(keeper)


class _Pipe:
    """Hands what a process writes to a sink."""

    def __init__(self, sink: Sink) -> None:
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
    def __init__(
        self,
        keeper: socket.socket,
        request: bytes,
        sink: Sink,
        errors: Sink | None,
        finished: Callable[["LocalProcess", socket.socket | None], None],
        exited: Callable[[bytes | None], None],
    ) -> None:
        self._keeper = keeper
        self._report = exited
        self._finished = finished
        self._loop = asyncio.get_running_loop()
        self._news = b""
        self._status = b""
        self._exit: Exit | OSError | None = None
        self._exited = asyncio.Event()
        self._gone = asyncio.Event()
        output, status = _Pipe(sink), _Pipe(self._note_status)
        stderr = _Pipe(errors) if errors else output
        self._pipes = {output, stderr, status}
        # A keeper that has died shows as the end of its socket.
        with contextlib.suppress(OSError):
            socket.send_fds(keeper, [b"R"], [output.write_end, stderr.write_end, status.write_end])
            keeper.sendall(len(request).to_bytes(4, "big") + request)
        for pipe in self._pipes:
            os.close(pipe.write_end)
        self._loop.add_reader(keeper, self._listen)

    @property
    def alive(self) -> bool:
        return not self._gone.is_set()

    async def wait(self) -> Exit:
        await self._exited.wait()
        if isinstance(self._exit, Exit):
            return self._exit
        raise self._exit or OSError("the command was lost")

    async def stop(self) -> None:
        if self.alive:
            with contextlib.suppress(OSError):
                self._keeper.send(b"K")
            try:
                async with asyncio.timeout(_STOP_SECONDS):
                    await self._gone.wait()
            except TimeoutError:
                self.abandon()

    def abandon(self) -> None:
        """Hang up on the keeper, which then ends whatever it still holds."""
        if self.alive:
            self._end(reusable=False)
            self._keeper.close()

    def _note_status(self, data: bytes) -> None:
        self._status = (self._status + data)[-8192:]

    def _listen(self) -> None:
        try:
            data = self._keeper.recv(4096)
        except OSError:
            data = b""
        if not data:
            self.abandon()
            return
        *lines, self._news = (self._news + data).split(b"\n")
        for line in lines:
            match line.split():
                case [b"exit", code]:
                    self._settle(int(code))
                case [b"error", number]:
                    self._exit = OSError(int(number), os.strerror(int(number)))
                    self._exited.set()
                case [b"over", limit]:
                    self._report(limit)
                case _:
                    self._end(reusable=True)
        if self.alive:
            self._report(None)

    def _settle(self, code: int) -> None:
        for pipe in self._pipes:
            pipe.drain()
        if not self._exited.is_set():
            self._exit = read_status(code, self._status)
            self._exited.set()

    def _end(self, *, reusable: bool) -> None:
        self._settle(_KILLED)
        for pipe in self._pipes:
            pipe.close()
        self._loop.remove_reader(self._keeper)
        self._gone.set()
        self._finished(self, self._keeper if reusable else None)
        self._report(None)


def read_status(code: int, status: bytes) -> Exit:
    match status.rsplit(b"\0", 2):
        case [_, numbers, cwd] if all(number.isdigit() for number in numbers.split()):
            stages = tuple(map(int, numbers.split()))
            # After `exit N`, bash still holds the statuses of an earlier pipeline.
            current = len(stages) > 1 and code in stages
            return Exit(code, stages if current else (), os.fsdecode(cwd) or None)
    return Exit(code)
