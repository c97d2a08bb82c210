"""The seccomp filter. It hands connect() to the launcher, and blocks the calls that bypass it or Landlock."""

import ctypes
import errno
import os
import struct
from _socket import AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM

from jumar.workspace.backends.landlock import syscalls
from jumar.workspace.backends.landlock.plan import PORTS, LaunchPlan

ALLOW, NOTIFY, ERRNO, KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_X32 = 0x40000000
_ALL_BITS = 0xFFFFFFFF
_SET_FILTER = 1
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE = 4, 8, 32

_AF_NETLINK, _NETLINK_ROUTE, _NETLINK_SOCK_DIAG = 16, 0, 4
_TCP, _SOCKET_TYPE = 6, 0xF
_MSG_FASTOPEN = 0x20000000
# By level and name: IP_OPTIONS, IPV6_2292PKTOPTIONS and IPV6_RTHDR choose a route. TCP_FASTOPEN_CONNECT.
_REFUSED_OPTIONS = ((0, 4), (41, 6), (41, 57), (_TCP, 30))
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C
_DISABLED = ("io_uring_setup", "io_uring_enter", "io_uring_register", "add_key", "request_key", "keyctl")
_CALLS_WITH_PID = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "pidfd_open")

Condition = tuple[int, int, int]
"""An argument's position, a mask for its low 32 bits, and what they must then be."""
Rule = tuple[str, list[Condition], int]
"""A system call, conditions that must all hold, and the action. The first matching rule decides."""


def rules(plan: LaunchPlan, protected_pids: list[int]) -> list[Rule]:
    """Return the filter's rules. They stop signals to `protected_pids` where Landlock cannot."""
    result: list[Rule] = [(name, [], ERRNO | errno.ENOSYS) for name in _DISABLED]
    result += [("ioctl", [_is(1, request)], ERRNO | errno.EPERM) for request in (_TIOCSTI, _TIOCLINUX)]
    # With the launcher gone, a listener of the command's own could approve its connections.
    result.append(("seccomp", [_is(0, _SET_FILTER), _has(1, _NEW_LISTENER)], ERRNO | errno.EBUSY))
    result += _sockets(plan)
    if plan.mode != PORTS:
        result.append(("connect", [], NOTIFY))
    if plan.abi < syscalls.ABI_TRUNCATE:
        result += _truncation()
    if plan.abi < syscalls.ABI_SCOPES:
        for name in _CALLS_WITH_PID:
            result += [(name, [_is(0, pid)], ERRNO | errno.EPERM) for pid in protected_pids]
    return result


def _sockets(plan: LaunchPlan) -> list[Rule]:
    # A datagram's target is given when it is sent, which only a recent Landlock can check.
    by_landlock = plan.abi >= syscalls.ABI_UNIX_PATHS
    kinds = [SOCK_STREAM, SOCK_SEQPACKET, SOCK_DGRAM] if by_landlock else [SOCK_STREAM, SOCK_SEQPACKET]
    unix = [[_is(0, AF_UNIX), (1, _SOCKET_TYPE, kind)] for kind in kinds]
    allowed = [[_is(0, _AF_NETLINK), _is(2, protocol)] for protocol in (_NETLINK_ROUTE, _NETLINK_SOCK_DIAG)]
    if plan.mode != PORTS or by_landlock:
        allowed += unix
    if plan.mode != PORTS or plan.abi >= syscalls.ABI_TCP:
        allowed += [
            [_is(0, family), (1, _SOCKET_TYPE, SOCK_STREAM), _is(2, protocol)]
            for family in (AF_INET, AF_INET6)
            for protocol in (0, _TCP)
        ]
    result: list[Rule] = [("socket", conditions, ALLOW) for conditions in allowed]
    result += [("socketpair", conditions, ALLOW) for conditions in unix]
    result += [(name, [], ERRNO | errno.EACCES) for name in ("socket", "socketpair")]
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        result.append((name, [_has(flags, _MSG_FASTOPEN)], ERRNO | errno.EOPNOTSUPP))
    for level, option in _REFUSED_OPTIONS:
        result.append(("setsockopt", [_is(1, level), _is(2, option)], ERRNO | errno.ENOPROTOOPT))
    return result


def _truncation() -> list[Rule]:
    """Return rules that block every way to truncate a file without opening it for writing."""
    result: list[Rule] = [("truncate", [], ERRNO | errno.EACCES), ("openat2", [], ERRNO | errno.ENOSYS)]
    for name, flags in (("open", 1), ("openat", 2)):
        for mode in (os.O_RDONLY, os.O_ACCMODE):
            truncates = (flags, os.O_TRUNC | os.O_ACCMODE, os.O_TRUNC | mode)
            result.append((name, [truncates], ERRNO | errno.EACCES))
    return result


def _is(position: int, value: int) -> Condition:
    return position, _ALL_BITS, value & _ALL_BITS


def _has(position: int, flag: int) -> Condition:
    return position, flag, flag


def assemble(kernel: syscalls.Syscalls, rule_list: list[Rule]) -> bytes:
    """Compile rules to a BPF program."""
    # Each step is an operation, how far to jump if true and if false, and an operand.
    steps = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_IF_EQUAL, 0, 2, ARCHITECTURES[kernel.machine]),
        (_LOAD, 0, 0, _NUMBER_AT),
        (_IF_AT_LEAST, 0, 1, _X32),
        (_RETURN, 0, 0, KILL),
    ]
    blocks: dict[str, list[tuple[int, int, int, int]]] = {}
    for name, conditions, action in rule_list:
        rule = [(_RETURN, 0, 0, action)]
        for position, mask, value in reversed(conditions):
            load = (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * position)
            rule = [load, (_AND, 0, 0, mask), (_IF_EQUAL, 0, len(rule), value), *rule]
        blocks.setdefault(name, []).extend(rule)
    for name, block in blocks.items():
        if name in kernel.numbers:
            steps += [(_IF_EQUAL, 0, len(block) + 1, kernel.numbers[name]), *block, (_RETURN, 0, 0, ALLOW)]
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, (_RETURN, 0, 0, ALLOW)])


def install(kernel: syscalls.Syscalls, rule_list: list[Rule], *, listen: bool) -> int:
    """Install the filter. With `listen`, returns the descriptor on which notifications arrive."""
    code = assemble(kernel, rule_list)
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    if not listen:
        return kernel.call("seccomp", _SET_FILTER, _SPEC_ALLOW, program)
    try:
        # So that a signal cannot restart a call that the launcher is already carrying out.
        return kernel.call("seccomp", _SET_FILTER, _SPEC_ALLOW | _NEW_LISTENER | _WAIT_KILLABLE, program)
    except OSError:  # before Linux 5.19
        return kernel.call("seccomp", _SET_FILTER, _SPEC_ALLOW | _NEW_LISTENER, program)
