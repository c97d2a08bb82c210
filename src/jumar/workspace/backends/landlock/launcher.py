"""Runs a program in the sandbox, and stays outside as its parent to answer its connect() calls.

Arguments: a plan, `--`, and the program. With no program, it prints the network mode that works here.
"""

import os
import sys

if __name__ == "__main__":
    # Make our siblings importable without running the packages' own files, which need far more.
    _folder = os.path.abspath(__file__)
    for _name in (
        "jumar.workspace.backends.landlock",
        "jumar.workspace.backends",
        "jumar.workspace",
        "jumar",
    ):
        _folder = os.path.dirname(_folder)
        sys.modules[_name] = type(sys)(_name)
        sys.modules[_name].__path__ = [_folder]

import _socket
import struct
from _thread import start_new_thread

from jumar.workspace.backends.landlock import ruleset, seccomp
from jumar.workspace.backends.landlock.kernel import Kernel
from jumar.workspace.backends.landlock.plan import CHECKED, MODES, ON_BEHALF, PORTS, Plan

# What root needs to work on files that another user owns: CHOWN, DAC_OVERRIDE and FOWNER.
_ROOT_CAPABILITIES = 1 << 0 | 1 << 1 | 1 << 3
_CAP_SYS_PTRACE = 1 << 19
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36


def main(words: list[str]) -> int:
    split = words.index("--")
    plan, program = Plan.parse(words[:split]), words[split + 1 :]
    kernel = Kernel(os.uname().machine)
    kernel.forbid_new_privileges()
    kernel.keep_capabilities(_ROOT_CAPABILITIES | _CAP_SYS_PTRACE)
    plan.mode = max(plan.mode, _best_mode(kernel), key=MODES.index)
    if not program:
        print(plan.mode, flush=True)
        return 0
    kernel.call("prctl", _PR_SET_CHILD_SUBREAPER, 1)
    kernel.call("prctl", _PR_SET_NAME, b"jumar-launcher")
    spared = [-1, os.getpid(), os.getppid(), -os.getpgid(os.getppid())]
    ours, theirs = _socket.socketpair()
    child = os.fork()
    if not child:
        _enter(kernel, plan, spared, theirs)
        os.execv(program[0], program)
    theirs.close()
    return _attend(kernel, plan, child, ours)


def _best_mode(kernel: Kernel) -> str:
    """Found by trial on a child, since containers, Yama and an outer sandbox each take something away."""
    ours, theirs = _socket.socketpair()
    child = os.fork()
    if not child:
        try:
            ours.close()
            theirs.send(b"%d" % seccomp.install(kernel, [], listen=True))
            theirs.recv(1)
        finally:
            os._exit(0)
    theirs.close()
    mode = PORTS
    try:
        if calls := ours.recv(16):
            os.close(os.open(f"/proc/{child}/mem", os.O_RDONLY))
            mode = CHECKED
            os.close(kernel.borrow(child, int(calls)))
            mode = ON_BEHALF
    except OSError:
        pass
    ours.close()
    os.waitpid(child, 0)
    return mode


def _enter(kernel: Kernel, plan: Plan, spared: list[int], launcher: _socket.socket) -> None:
    os.setsid()
    kernel.keep_capabilities(_ROOT_CAPABILITIES)
    ruleset.restrict(kernel, plan)
    calls = seccomp.install(kernel, seccomp.rules(plan, spared), listen=plan.mode != PORTS)
    if plan.mode != PORTS:
        launcher.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", calls))])


def _attend(kernel: Kernel, plan: Plan, child: int, entering: _socket.socket) -> int:
    # Loaded only now, while the child is already starting.
    import signal

    from jumar.workspace.backends.landlock.broker import Broker
    from jumar.workspace.supervisor import descendants, send_signal

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # we end with the child, and it with the harness
    for _, _, data in entering.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
        start_new_thread(Broker(kernel, plan, *struct.unpack("i", data)).serve, ())
    # A child that has been stopped would never notice the harness leaving, so that ends it too.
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
