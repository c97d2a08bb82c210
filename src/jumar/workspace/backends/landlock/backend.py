"""Builds the Landlock launcher's command line, and reports what this kernel cannot enforce."""

import errno
import os
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from jumar.workspace.backends.base import SandboxBackend
from jumar.workspace.backends.landlock import plan, syscalls
from jumar.workspace.backends.landlock.ruleset import SHARED_MEMORY
from jumar.workspace.policy import PathAccess
from jumar.workspace.processes import SandboxError

_UNAVAILABLE_REASONS = {
    errno.ENOSYS: "this kernel has no Landlock (it came with Linux 5.13)",
    errno.EOPNOTSUPP: "Landlock is switched off (add it to the kernel's lsm= boot parameter)",
}
_GAPS = (
    "A read-only or hidden path inside a writable directory is not protected by the kernel.",
    "The names and sizes of hidden files can be seen, though not their contents.",
    "The modes, owners, times and attributes of files outside the workspace can be changed.",
    "A file that appears later in a directory above a hidden path is unreadable until the sandbox restarts.",
    "There is no private /tmp: it is read-only, and commands must use $TMPDIR.",
    "/dev/shm, System V IPC, your other terminals and the list of processes are shared with the host.",
    "A server that listens on all addresses can be reached from other machines.",
    "UDP is refused, on loopback too, and 32-bit programs do not run.",
)
_GAPS_BEFORE_ABI = {
    syscalls.ABI_REFER: "Before Linux 5.19, a file cannot be renamed or linked into another directory, "
    "only copied.",
    syscalls.ABI_TRUNCATE: "Before Linux 6.2, truncate() by name is refused, in the workspace too.",
    syscalls.ABI_SCOPES: "Before Linux 6.12, commands can signal your other processes.",
    syscalls.ABI_UNIX_PATHS: "Before Linux 7.1, Unix datagram sockets are refused, in the workspace too.",
}


class Landlock(SandboxBackend):
    """The fallback backend on Linux, for when bubblewrap does not work."""

    name = "landlock"
    highest_abi = sys.maxsize
    best_mode = plan.ON_BEHALF
    """A subclass may lower these, to act as on an older kernel or in a stricter container."""

    def argv_prefix(self) -> list[str]:
        launcher = Path(__file__).with_name("launcher.py")
        return [os.path.realpath(sys.executable), "-ISB", str(launcher), *self._plan.to_args(), "--"]

    def enforces(self, path: Path) -> bool:
        paths = [os.path.realpath(path)]
        if self.policy.access(path) is not PathAccess.HIDDEN:
            paths.append(os.path.join(os.path.realpath(path.parent), path.name))  # a link can be replaced
        elif self._plan.access(paths[0]) != plan.HIDDEN:
            return False
        parents = {directory for each in paths for directory in plan.path_and_parents(each)}
        return SHARED_MEMORY not in parents and plan.WRITE not in map(self._plan.rules.get, parents)

    def gaps(self) -> list[str]:
        abi = self._plan.abi
        old_kernel = [gap for since, gap in _GAPS_BEFORE_ABI.items() if abi < since]
        return [*_GAPS, *old_kernel, *_network_gaps(self._mode, abi)]

    @cached_property
    def _plan(self) -> plan.LaunchPlan:
        rules = {self.policy.root: PathAccess.WRITE, **self.policy.rules}
        paths = {str(path): access.name for path, access in rules.items()}
        # Only hiding follows links. A command could plant one to win a grant for its target.
        hidden = [path for path, access in paths.items() if access == plan.HIDDEN]
        paths |= dict.fromkeys(map(os.path.realpath, hidden), plan.HIDDEN)
        abi = min(_kernel_abi(), self.highest_abi)
        return plan.LaunchPlan(abi, self.best_mode, [*self.policy.host_ports], paths)

    @cached_property
    def _mode(self) -> str:
        env = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
        trial = subprocess.run(self.argv_prefix(), env=env, capture_output=True, text=True, check=False)
        if trial.returncode:
            raise SandboxError(trial.stderr.strip().rpartition("\n")[2])
        return trial.stdout.strip()


def _kernel_abi() -> int:
    machine = os.uname().machine
    if sys.platform != "linux" or machine not in syscalls.MACHINES or sys.maxsize < 1 << 32:
        raise SandboxError("Landlock is used only on Linux, with a 64-bit Python for x86-64 or ARM")
    try:
        return syscalls.Syscalls(machine).landlock_abi()
    except OSError as error:
        reason = _UNAVAILABLE_REASONS.get(error.errno or 0, f"Landlock is blocked ({error.strerror})")
        raise SandboxError(reason) from None


def _network_gaps(mode: str, abi: int) -> list[str]:
    if mode == plan.CHECKED:
        return [
            "pidfd_getfd is not permitted here, so a program that changes an address while connect() "
            "is being checked can reach any host or socket."
        ]
    if mode != plan.PORTS:
        return []
    tcp = "all TCP is refused, the proxy and granted ports too"
    if abi >= syscalls.ABI_TCP:
        tcp = "TCP is filtered by port only: granted ports are open on any host, and no other port is"
    unix = ["Unix sockets work only as socket pairs."] if abi < syscalls.ABI_UNIX_PATHS else []
    return [
        f"seccomp user notification cannot be used here, so {tcp}. Commands cannot reach their own servers.",
        *unix,
    ]
