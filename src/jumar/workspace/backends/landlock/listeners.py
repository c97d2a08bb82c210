"""Finds who listens at an address: the sandbox, or another process. Sockets are identified by inode."""

import contextlib
import os
import socket
import struct
from ipaddress import IPv4Address, IPv6Address, ip_address

from jumar.workspace.supervisor import descendants

Host = IPv4Address | IPv6Address

_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST_DUMP = 4, 20, 0x301
_ERROR, _DONE = 2, 3
_LISTENING = 1 << 10
_ACCEPTS_CONNECTIONS = b"00010000"


def host_of(packed: bytes) -> Host:
    host = ip_address(packed)
    return (host.ipv4_mapped or host) if isinstance(host, IPv6Address) else host


def on_tcp(host: Host, port: int) -> set[int]:
    """Return every listener that a connection to this address could reach."""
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
                bound = host_of(body[8 : 12 if family == socket.AF_INET else 24])
                if int.from_bytes(body[4:6]) == port:
                    found.append((bound, struct.unpack_from("I", body, 68)[0]))


def on_abstract(name: bytes) -> set[int]:
    """Return the listeners on this abstract Unix socket name."""
    shown = name.replace(b"\0", b"@")
    with open("/proc/net/unix", "rb") as file:
        rows = [line.removesuffix(b"\n").split(None, 7) for line in file]
    return {
        int(row[6])
        for row in rows
        if row[7:] == [shown] and row[3] == _ACCEPTS_CONNECTIONS and row[6].isdigit()
    }


def held_by_sandbox() -> set[int]:
    inodes = set()
    for pid in descendants():
        with contextlib.suppress(OSError):
            for fd in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    target = os.readlink(f"/proc/{pid}/fd/{fd}")
                    if target.startswith("socket:["):
                        inodes.add(int(target[8:-1]))
    return inodes
