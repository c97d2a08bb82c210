"""The launcher's answer to each connect() in the sandbox."""

import contextlib
import ctypes
import errno
import os
import select
import socket
import struct
from _thread import start_new_thread

from jumar.workspace.backends.landlock import listeners
from jumar.workspace.backends.landlock.kernel import Kernel
from jumar.workspace.backends.landlock.plan import ON_BEHALF, WRITE, Plan

_RECEIVE, _SEND, _STILL_WAITING = 0xC0502100, 0xC0182101, 0x80082102
_GO_ON = 1
_LONGEST_ADDRESS = 128
# Where the host is in an address, and the family's usual loopback.
_INTERNET = {socket.AF_INET: (4, 8, b"\x7f\0\0\1"), socket.AF_INET6: (8, 24, bytes(15) + b"\1")}


class Judge:
    """Each method returns the address to use in place of the caller's, or raises the refusal."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._own: set[int] = set()

    def approve(self, address: bytes, thread: int, held: contextlib.ExitStack) -> bytes:
        family = int.from_bytes(address[:2], "little")
        if family in _INTERNET:
            return self._internet(address, *_INTERNET[socket.AddressFamily(family)])
        if family == socket.AF_UNIX and address[2:3] == b"\0":
            self._require_own(listeners.on_abstract(address[2:]))
        elif family == socket.AF_UNIX:
            return address[:2] + self._unix_path(address[2:].partition(b"\0")[0], thread, held)
        elif family not in (socket.AF_UNSPEC, socket.AF_NETLINK):
            raise _refusal(errno.EAFNOSUPPORT)
        return address

    def _internet(self, address: bytes, start: int, end: int, loopback: bytes) -> bytes:
        if len(address) < end:
            raise _refusal(errno.EINVAL)
        host, port = listeners.host_of(address[start:end]), int.from_bytes(address[2:4])
        if host.is_unspecified:
            # The kernel would put in whichever address the socket is bound to.
            meant = loopback if not any(address[start:end]) else b"\x7f\0\0\1"
            return self._internet(address[: end - len(meant)] + meant + address[end:], start, end, loopback)
        if not host.is_loopback:
            raise _refusal(errno.ENETUNREACH)
        if port not in self._plan.ports:
            self._require_own(listeners.on_tcp(host, port))
        return address

    def _unix_path(self, path: bytes, thread: int, held: contextlib.ExitStack) -> bytes:
        caller = b"/proc/%d/" % thread
        if path.startswith(b"/proc/self/"):
            path = path.replace(b"/proc/self/", caller, 1)
        else:
            path = caller + (b"root" if path.startswith(b"/") else b"cwd/") + path
        # Held open, so that what is judged is what is reached, whatever becomes of the name.
        fd = os.open(path, os.O_PATH)
        held.callback(os.close, fd)
        if self._plan.access(os.readlink(f"/proc/self/fd/{fd}")) != WRITE:
            raise _refusal(errno.EACCES)
        return b"/proc/self/fd/%d\0" % fd

    def _require_own(self, inodes: set[int]) -> None:
        if not inodes:
            raise _refusal(errno.ECONNREFUSED)
        if not inodes <= self._own:
            self._own |= inodes & listeners.held_by_sandbox()
        if not inodes <= self._own:
            raise _refusal(errno.EACCES)


class Broker:
    def __init__(self, kernel: Kernel, plan: Plan, calls: int) -> None:
        self._kernel = kernel
        self._calls = calls
        self._judge = Judge(plan)
        self._on_behalf = plan.mode == ON_BEHALF

    def serve(self) -> None:
        waiting = select.poll()
        waiting.register(self._calls, select.POLLIN)
        while waiting.poll()[0][1] != select.POLLHUP:
            notice = ctypes.create_string_buffer(80)
            try:
                self._kernel.call("ioctl", self._calls, _RECEIVE, notice)
            except OSError:
                continue  # the caller was killed or interrupted
            call = struct.unpack_from("QI20xi4xQi", notice)
            try:
                start_new_thread(self._answer, call)  # a connect may block for as long as it likes
            except RuntimeError:
                self._reply(call[0], errno.EAGAIN)

    def _answer(self, call: int, thread: int, fd: int, pointer: int, size: int) -> None:
        error = errno.EACCES
        try:
            with contextlib.ExitStack() as held:
                address = self._judge.approve(_read(thread, pointer, size), thread, held)
                if self._on_behalf:
                    theirs = self._kernel.borrow(_process_of(thread), fd)
                    held.callback(os.close, theirs)
                    # While the call waits, its thread's id cannot have passed to another.
                    self._kernel.call("ioctl", self._calls, _STILL_WAITING, struct.pack("Q", call))
                    self._kernel.call("connect", theirs, address, len(address))
            error = 0
        except OSError as refusal:
            error = refusal.errno or errno.EACCES
        finally:
            self._reply(call, error)

    def _reply(self, call: int, error: int) -> None:
        flags = 0 if error or self._on_behalf else _GO_ON
        with contextlib.suppress(OSError):
            self._kernel.call("ioctl", self._calls, _SEND, struct.pack("QqiI", call, 0, -error, flags))


def _read(thread: int, pointer: int, size: int) -> bytes:
    if not 2 <= size <= _LONGEST_ADDRESS:
        raise _refusal(errno.EINVAL)
    pointer %= 1 << 56  # ARM may keep a tag in the top byte
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory, contextlib.suppress(OSError):
        if len(data := os.pread(memory.fileno(), size, pointer)) == size:
            return data
    raise _refusal(errno.EFAULT)


def _process_of(thread: int) -> int:
    with open(f"/proc/{thread}/status", "rb") as status:
        return int(status.read().partition(b"\nTgid:")[2].split(None, 1)[0])


def _refusal(number: int) -> OSError:
    return OSError(number, os.strerror(number))
