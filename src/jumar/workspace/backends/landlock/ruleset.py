"""Builds the Landlock ruleset. Rules can only grant, so a path is hidden by granting everything around it."""

import os
import stat
import struct

from jumar.workspace.backends.landlock import syscalls
from jumar.workspace.backends.landlock.plan import HIDDEN, PORTS, READ, WRITE, LaunchPlan, path_and_parents

SHARED_MEMORY = "/dev/shm"
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK = 1 << 6, 1 << 11
_REFER, _TRUNCATE, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 16
_FIRST_RIGHTS = (1 << 13) - 1
_LATER_RIGHTS = {
    _REFER: syscalls.ABI_REFER,
    _TRUNCATE: syscalls.ABI_TRUNCATE,
    _RESOLVE_UNIX: syscalls.ABI_UNIX_PATHS,
}
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _RESOLVE_UNIX
_READING = _EXECUTE | _READ_FILE
_WRITING = ~(_MAKE_CHAR | _MAKE_BLOCK)
_CONNECT_TCP = 2
_ABSTRACT_SOCKETS_AND_SIGNALS = 3
_PATH_RULE, _PORT_RULE = 1, 2


def restrict(kernel: syscalls.Syscalls, plan: LaunchPlan) -> None:
    """Apply the plan's rules to this process and its descendants."""
    handled = _FIRST_RIGHTS | sum(right for right, since in _LATER_RIGHTS.items() if plan.abi >= since)
    network = _CONNECT_TCP if plan.mode == PORTS and plan.abi >= syscalls.ABI_TCP else 0
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if plan.abi >= syscalls.ABI_SCOPES else 0
    ruleset = kernel.call("landlock_create_ruleset", struct.pack("QQQ", handled, network, scopes), 24)
    for path, rights in _grants(plan):
        _grant(kernel, ruleset, path, rights & handled)
    for port in plan.ports if network else ():
        kernel.call("landlock_add_rule", ruleset, _PORT_RULE, struct.pack("QQ", network, port))
    kernel.call("landlock_restrict_self", ruleset)
    os.close(ruleset)


def _grants(plan: LaunchPlan) -> list[tuple[str, int]]:
    rules = {"/": READ, **dict.fromkeys(_device_dirs(), HIDDEN), **plan.rules}
    hidden = (path for path, access in rules.items() if access == HIDDEN)
    above_hidden = {directory for path in hidden for directory in path_and_parents(path)[1:]}
    # Listing is granted everywhere: it would pass down from any directory above a hidden one, and
    # `ls ~` and the bundlers that search every parent directory need it there.
    grants = [("/", _READ_DIR), (os.path.realpath(SHARED_MEMORY), _WRITING & ~_RESOLVE_UNIX)]
    grants += [(f"/dev/{name}", _READ_FILE | _WRITE_FILE | _TRUNCATE) for name in _DEVICES]
    grants += [(path, _WRITING) for path, access in rules.items() if access == WRITE]
    readable = [path for path, access in rules.items() if access == READ]
    for path in readable:
        if path in above_hidden:
            readable += [entry for entry in _entries(path, rules) if entry not in rules]
        else:
            grants.append((path, _READING))
    return grants


def _entries(directory: str, rules: dict[str, str]) -> list[str]:
    try:
        return [os.path.join(directory, name) for name in os.listdir(directory)]
    except OSError:
        # It can be entered but not listed, as /home often is. Use the entries that the rules name.
        known = {each for path in rules for each in path_and_parents(path)[:-1]}
        return [each for each in known if os.path.dirname(each) == directory]


def _device_dirs() -> list[str]:
    """Return the directories of device files, from which root could read any hidden file."""
    with open("/proc/self/mounts", errors="surrogateescape") as file:
        mounts = [line.split(" ") for line in file]
    return ["/dev", *(mount[1] for mount in mounts if mount[2:3] == ["devtmpfs"])]


def _grant(kernel: syscalls.Syscalls, ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    try:
        mode = os.fstat(fd).st_mode
        # A symlink grants nothing to its target, whose access depends on its real path.
        if stat.S_ISLNK(mode) or stat.S_ISBLK(mode) or os.readlink(f"/proc/self/fd/{fd}") != path:
            return
        if not stat.S_ISDIR(mode):
            rights &= _FILE_RIGHTS
        kernel.call("landlock_add_rule", ruleset, _PATH_RULE, struct.pack("=Qi", rights, fd))
    except OSError:
        pass  # a file system that takes no rules stays closed
    finally:
        os.close(fd)
