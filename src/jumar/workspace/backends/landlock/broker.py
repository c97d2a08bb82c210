"""Allows or refuses each connect() in the sandbox, which seccomp hands to the launcher."""

import contextlib
import ctypes
import errno
import os
import select
import socket
import struct
from _thread import start_new_thread
from ipaddress import IPv4Address, IPv6Address, ip_address

from jumar.workspace.backends.landlock.plan import ON_BEHALF, WRITE, LaunchPlan
from jumar.workspace.backends.landlock.syscalls import Syscalls
from jumar.workspace.supervisor import descendants

_RECEIVE, _SEND, _STILL_WAITING = 0xC0502100, 0xC0182101, 0x80082102
_CONTINUE = 1
_MAX_ADDRESS_BYTES = 128
# For each family: where the host starts and ends in a socket address, and its loopback address.
_INTERNET = {socket.AF_INET: (4, 8, b"\x7f\0\0\1"), socket.AF_INET6: (8, 24, bytes(15) + b"\1")}
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST_DUMP = 4, 20, 0x301
_ERROR, _DONE = 2, 3
_LISTENING = 1 << 10
_ACCEPTS_CONNECTIONS = b"00010000"

Host = IPv4Address | IPv6Address


class AddressChecker:
    """Checks connect() addresses. Each method returns the address to connect to, or raises `OSError`."""

    def __init__(self, plan: LaunchPlan) -> None:
        self._plan = plan
        self._sandbox_inodes: set[int] = set()

    def approve(self, address: bytes, thread: int, cleanup: contextlib.ExitStack) -> bytes:
        family = int.from_bytes(address[:2], "little")
        if family in _INTERNET:
            return self._internet(address, *_INTERNET[socket.AddressFamily(family)])
        if family == socket.AF_UNIX and address[2:3] == b"\0":
            self._require_sandbox_listener(_listeners_on_abstract(address[2:]))
        elif family == socket.AF_UNIX:
            return address[:2] + self._unix_path(address[2:].partition(b"\0")[0], thread, cleanup)
        elif family not in (socket.AF_UNSPEC, socket.AF_NETLINK):
            raise _refusal(errno.EAFNOSUPPORT)
        return address

    def _internet(self, address: bytes, start: int, end: int, loopback: bytes) -> bytes:
        if len(address) < end:
            raise _refusal(errno.EINVAL)
        host, port = _host_of(address[start:end]), int.from_bytes(address[2:4])
        if host.is_unspecified:
            # The kernel would put in whichever address the socket is bound to.
            replacement = loopback if not any(address[start:end]) else b"\x7f\0\0\1"
            address = address[: end - len(replacement)] + replacement + address[end:]
            return self._internet(address, start, end, loopback)
        if not host.is_loopback:
            raise _refusal(errno.ENETUNREACH)
        if port not in self._plan.ports:
            self._require_sandbox_listener(_listeners_on_tcp(host, port))
        return address

    def _unix_path(self, path: bytes, thread: int, cleanup: contextlib.ExitStack) -> bytes:
        caller = b"/proc/%d/" % thread
        if path.startswith(b"/proc/self/"):
            path = path.replace(b"/proc/self/", caller, 1)
        else:
            path = caller + (b"root" if path.startswith(b"/") else b"cwd/") + path
        # Kept open, so that the socket that is checked is the one reached, even if it is renamed.
        fd = os.open(path, os.O_PATH)
        cleanup.callback(os.close, fd)
        if self._plan.access(os.readlink(f"/proc/self/fd/{fd}")) != WRITE:
            raise _refusal(errno.EACCES)
        return b"/proc/self/fd/%d\0" % fd

    def _require_sandbox_listener(self, inodes: set[int]) -> None:
        if not inodes:
            raise _refusal(errno.ECONNREFUSED)
        if not inodes <= self._sandbox_inodes:
            self._sandbox_inodes |= inodes & _sandbox_sockets()
        if not inodes <= self._sandbox_inodes:
            raise _refusal(errno.EACCES)


class ConnectBroker:
    """Receives seccomp notifications, and answers each in a thread of its own."""

    def __init__(self, kernel: Syscalls, plan: LaunchPlan, notify_fd: int) -> None:
        self._kernel = kernel
        self._notify_fd = notify_fd
        self._checker = AddressChecker(plan)
        self._on_behalf = plan.mode == ON_BEHALF

    def serve(self) -> None:
        poller = select.poll()
        poller.register(self._notify_fd, select.POLLIN)
        while poller.poll()[0][1] != select.POLLHUP:
            notification = ctypes.create_string_buffer(80)
            try:
                self._kernel.call("ioctl", self._notify_fd, _RECEIVE, notification)
            except OSError:
                continue  # the caller was killed or interrupted
            call = struct.unpack_from("QI20xi4xQi", notification)
            try:
                start_new_thread(self._answer, call)  # a connect may block indefinitely
            except RuntimeError:
                self._reply(call[0], errno.EAGAIN)

    def _answer(self, call: int, thread: int, fd: int, pointer: int, size: int) -> None:
        error = errno.EACCES
        try:
            with contextlib.ExitStack() as cleanup:
                address = self._checker.approve(_read_address(thread, pointer, size), thread, cleanup)
                if self._on_behalf:
                    caller_socket = self._kernel.duplicate_fd(_process_of(thread), fd)
                    cleanup.callback(os.close, caller_socket)
                    # If the call is still waiting, its thread id cannot have been reused.
                    self._kernel.call("ioctl", self._notify_fd, _STILL_WAITING, struct.pack("Q", call))
                    self._kernel.call("connect", caller_socket, address, len(address))
            error = 0
        except OSError as refusal:
            error = refusal.errno or errno.EACCES
        finally:
            self._reply(call, error)

    def _reply(self, call: int, error: int) -> None:
        flags = 0 if error or self._on_behalf else _CONTINUE
        with contextlib.suppress(OSError):
            self._kernel.call("ioctl", self._notify_fd, _SEND, struct.pack("QqiI", call, 0, -error, flags))


def _host_of(packed: bytes) -> Host:
    host = ip_address(packed)
    return (host.ipv4_mapped or host) if isinstance(host, IPv6Address) else host


def _listeners_on_tcp(host: Host, port: int) -> set[int]:
    """Return the inode of every listener that a connection to this address could reach."""
    return {
        inode
        for family in (socket.AF_INET, socket.AF_INET6)
        for bound, inode in _tcp_listeners(family, port)
        if bound == host or (bound.is_unspecified and bound.version >= host.version)
    }


def _tcp_listeners(family: int, port: int) -> list[tuple[Host, int]]:
    """Query netlink, since reading /proc/net/tcp walks a table that grows with the machine's memory."""
    request = struct.pack("BBxxI", family, socket.IPPROTO_TCP, _LISTENING) + struct.pack("!H46x", port)
    found: list[tuple[Host, int]] = []
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as link:
        link.send(struct.pack("IHH8x", 16 + len(request), _BY_FAMILY, _REQUEST_DUMP) + request)
        while True:
            data = link.recv(1 << 16)
            while data:
                size, kind = struct.unpack_from("IH", data)
                body, data = data[16:size], data[size + -size % 4 :]
                if kind in (_ERROR, _DONE):
                    if number := -struct.unpack_from("i", body)[0]:
                        raise OSError(number, os.strerror(number))
                    return found
                bound = _host_of(body[8 : 12 if family == socket.AF_INET else 24])
                if int.from_bytes(body[4:6]) == port:
                    found.append((bound, struct.unpack_from("I", body, 68)[0]))


def _listeners_on_abstract(name: bytes) -> set[int]:
    """Return the inodes of the listeners on this abstract Unix socket name."""
    shown = name.replace(b"\0", b"@")
    with open("/proc/net/unix", "rb") as file:
        rows = [line.removesuffix(b"\n").split(None, 7) for line in file]
    listening = (row for row in rows if row[7:] == [shown] and row[3] == _ACCEPTS_CONNECTIONS)
    return {int(row[6]) for row in listening if row[6].isdigit()}


def _sandbox_sockets() -> set[int]:
    inodes = set()
    for pid in descendants():
        with contextlib.suppress(OSError):
            for fd in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    target = os.readlink(f"/proc/{pid}/fd/{fd}")
                    if target.startswith("socket:["):
                        inodes.add(int(target[8:-1]))
    return inodes


def _read_address(thread: int, pointer: int, size: int) -> bytes:
    if not 2 <= size <= _MAX_ADDRESS_BYTES:
        raise _refusal(errno.EINVAL)
    pointer %= 1 << 56  # ARM may keep a tag in the top byte
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory, contextlib.suppress(OSError):
        data = os.pread(memory.fileno(), size, pointer)
        if len(data) == size:
            return data
    raise _refusal(errno.EFAULT)


def _process_of(thread: int) -> int:
    with open(f"/proc/{thread}/status", "rb") as status:
        return int(status.read().partition(b"\nTgid:")[2].split(None, 1)[0])


def _refusal(number: int) -> OSError:
    return OSError(number, os.strerror(number))
