"""System calls that Python does not wrap, and the Landlock ABI version of each feature."""

import ctypes
import os
import struct

# The first ABI with each feature.
ABI_REFER, ABI_TRUNCATE, ABI_TCP, ABI_SCOPES, ABI_UNIX_PATHS = 2, 3, 4, 6, 9

MACHINES = ("x86_64", "aarch64")
# In the order of MACHINES.
_NUMBERS = {
    "add_key": (248, 217),
    "capget": (125, 90),
    "capset": (126, 91),
    "connect": (42, 203),
    "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "landlock_add_rule": (445, 445),
    "landlock_create_ruleset": (444, 444),
    "landlock_restrict_self": (446, 446),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "pidfd_getfd": (438, 438),
    "pidfd_open": (434, 434),
    "prctl": (157, 167),
    "request_key": (249, 218),
    "rt_sigqueueinfo": (129, 138),
    "seccomp": (317, 277),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setsockopt": (54, 208),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "tgkill": (234, 131),
    "tkill": (200, 130),
    "truncate": (76, 45),
}
_ASK_VERSION = 1
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION = 0x20080522

Buffer = ctypes.Array[ctypes.c_char]


class Syscalls:
    """Makes raw system calls by name, on x86-64 or ARM."""

    def __init__(self, machine: str) -> None:
        self.machine = machine
        column = MACHINES.index(machine)
        self.numbers = {name: number for name, row in _NUMBERS.items() if (number := row[column])}
        self._syscall = ctypes.CDLL(None, use_errno=True).syscall
        self._syscall.restype = ctypes.c_long

    def call(self, name: str, *arguments: int | bytes | Buffer) -> int:
        values = (self.numbers[name], *arguments, *[0] * (6 - len(arguments)))
        result: int = self._syscall(*(ctypes.c_long(v) if isinstance(v, int) else v for v in values))
        if result < 0:
            number = ctypes.get_errno()
            raise OSError(number, f"{name}: {os.strerror(number)}")
        return result

    def landlock_abi(self) -> int:
        return self.call("landlock_create_ruleset", 0, 0, _ASK_VERSION)

    def forbid_new_privileges(self) -> None:
        """Ensure that no exec can regain a capability, even for root."""
        self.call("prctl", _PR_SET_NO_NEW_PRIVS, 1)

    def keep_capabilities(self, mask: int) -> None:
        header = struct.pack("Ii", _CAPABILITY_VERSION, 0)
        sets = ctypes.create_string_buffer(24)
        self.call("capget", header, sets)
        kept = struct.unpack_from("II", sets)[1] & mask
        self.call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))

    def duplicate_fd(self, pid: int, fd: int) -> int:
        """Duplicate another process's descriptor `fd` into this process."""
        process = self.call("pidfd_open", pid)
        try:
            return self.call("pidfd_getfd", process, fd)
        finally:
            os.close(process)
