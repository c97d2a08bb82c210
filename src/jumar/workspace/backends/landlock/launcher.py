"""Runs a program in the sandbox, and stays outside as its parent to answer its connect() calls.

Arguments: a plan, `--`, and the program. With no program, it prints the network mode that works here.
"""

import os
import sys

if __name__ == "__main__":
    # Make sibling modules importable without running the packages' __init__.py, which import far more.
    _directory = os.path.abspath(__file__)
    _name = "jumar.workspace.backends.landlock"
    while _name:
        _directory = os.path.dirname(_directory)
        sys.modules[_name] = type(sys)(_name)
        sys.modules[_name].__path__ = [_directory]
        _name = _name.rpartition(".")[0]

import _socket
import struct
from _thread import start_new_thread

from jumar.workspace.backends.landlock import ruleset, seccomp
from jumar.workspace.backends.landlock.plan import CHECKED, MODES, ON_BEHALF, PORTS, LaunchPlan
from jumar.workspace.backends.landlock.syscalls import Syscalls

# What root needs to work on files that another user owns: CHOWN, DAC_OVERRIDE and FOWNER.
_ROOT_CAPABILITIES = 1 << 0 | 1 << 1 | 1 << 3
_CAP_SYS_PTRACE = 1 << 19
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36


def main(args: list[str]) -> int:
    split = args.index("--")
    plan, program = LaunchPlan.parse(args[:split]), args[split + 1 :]
    kernel = Syscalls(os.uname().machine)
    kernel.forbid_new_privileges()
    kernel.keep_capabilities(_ROOT_CAPABILITIES | _CAP_SYS_PTRACE)
    plan.mode = max(plan.mode, _best_mode(kernel), key=MODES.index)
    if not program:
        print(plan.mode, flush=True)
        return 0
    kernel.call("prctl", _PR_SET_CHILD_SUBREAPER, 1)
    kernel.call("prctl", _PR_SET_NAME, b"jumar-launcher")
    protected_pids = [-1, os.getpid(), os.getppid(), -os.getpgid(os.getppid())]
    parent_end, child_end = _socket.socketpair()
    child = os.fork()
    if not child:
        _confine_self(kernel, plan, protected_pids, child_end)
        os.execv(program[0], program)
    child_end.close()
    return _supervise(kernel, plan, child, parent_end)


def _best_mode(kernel: Syscalls) -> str:
    """Find the mode by trying it on a child: containers, Yama and outer sandboxes each remove features."""
    parent_end, child_end = _socket.socketpair()
    child = os.fork()
    if not child:
        try:
            parent_end.close()
            child_end.send(b"%d" % seccomp.install(kernel, [], listen=True))
            child_end.recv(1)
        finally:
            os._exit(0)
    child_end.close()
    mode = PORTS
    try:
        if notify_fd := parent_end.recv(16):
            os.close(os.open(f"/proc/{child}/mem", os.O_RDONLY))
            mode = CHECKED
            os.close(kernel.duplicate_fd(child, int(notify_fd)))
            mode = ON_BEHALF
    except OSError:
        pass
    parent_end.close()
    os.waitpid(child, 0)
    return mode


def _confine_self(
    kernel: Syscalls, plan: LaunchPlan, protected_pids: list[int], launcher: _socket.socket
) -> None:
    """Confine this process, and send the seccomp notification descriptor to the launcher."""
    os.setsid()
    kernel.keep_capabilities(_ROOT_CAPABILITIES)
    ruleset.restrict(kernel, plan)
    notify_fd = seccomp.install(kernel, seccomp.rules(plan, protected_pids), listen=plan.mode != PORTS)
    if plan.mode != PORTS:
        launcher.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", notify_fd))])


def _supervise(kernel: Syscalls, plan: LaunchPlan, child: int, channel: _socket.socket) -> int:
    """Answer the child's connect() calls until it exits, then kill whatever it left."""
    # Loaded only now, while the child is already starting.
    import signal

    from jumar.workspace.backends.landlock.broker import ConnectBroker
    from jumar.workspace.supervisor import descendants, send_signal

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # exit with the child, which exits with jumar
    for _, _, data in channel.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
        start_new_thread(ConnectBroker(kernel, plan, *struct.unpack("i", data)).serve, ())
    # A stopped child would never notice that jumar has exited, so that counts as its end too.
    status = os.waitpid(child, os.WUNTRACED)[1]
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                send_signal(descendants(), signal.SIGKILL)
    except ChildProcessError:
        return int(status != 0)


if __name__ == "__main__":
    try:
        os._exit(main(sys.argv[1:]))
    except OSError as error:
        sys.exit(f"Landlock could not be set up: {error}")
