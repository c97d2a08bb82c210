import contextlib
import errno
import os
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from jumar.core.protocols.workspace import wait_and_stop
from jumar.workspace.backends.landlock import seccomp
from jumar.workspace.backends.landlock.backend import Landlock
from jumar.workspace.backends.landlock.broker import AddressChecker
from jumar.workspace.backends.landlock.plan import CHECKED, ON_BEHALF, PORTS, LaunchPlan
from jumar.workspace.backends.landlock.syscalls import Syscalls
from jumar.workspace.local import LocalWorkspace
from jumar.workspace.policy import PathAccess, SandboxPolicy
from jumar.workspace.processes import SandboxError
from support.runs import write

try:
    ABI = Syscalls(os.uname().machine).landlock_abi() if sys.platform == "linux" else 0
except (OSError, ValueError):
    ABI = 0
pytestmark = pytest.mark.skipif(not ABI, reason="needs Landlock")

NEWEST, UBUNTU_24 = 99, 4
every_abi = pytest.mark.parametrize("abi", [1, 2, UBUNTU_24, NEWEST])
both_abis = pytest.mark.parametrize("abi", [UBUNTU_24, NEWEST])
brokered = pytest.mark.parametrize(("abi", "mode"), [(4, ON_BEHALF), (4, CHECKED), (NEWEST, ON_BEHALF)])

PRELUDE = """
import ctypes, errno, os, socket, sys
from socket import *
def attempt(action, *arguments):
    try:
        action(*arguments)
        print("ok")
    except OSError as error:
        print(errno.errorcode[error.errno])
def dial(address, family=AF_INET):
    attempt(lambda: socket(family).connect(address))
"""


def capped(abi, mode=ON_BEHALF):
    return type("Capped", (Landlock,), {"highest_abi": abi, "best_mode": mode})


class Box:
    def __init__(self, workspace):
        self.workspace = workspace

    async def shell(self, script):
        output = []
        ended = await wait_and_stop(await self.workspace.shell(script, output.append), 30)
        return ended.code, b"".join(output).decode().strip()

    async def python(self, source):
        """The words that the program prints."""
        code, output = await self.shell(self.command(source))
        assert code == 0, output
        return output.split()

    def command(self, source):
        script = self.workspace.scratch / f"{os.urandom(4).hex()}.py"
        script.write_text(PRELUDE + textwrap.dedent(source))
        return shlex.join([os.path.realpath(sys.executable), "-IS", str(script)])


@pytest.fixture
def abi():
    return UBUNTU_24


@pytest.fixture
def mode():
    return ON_BEHALF


@pytest.fixture
async def confine(project, environ, abi, mode):
    async with contextlib.AsyncExitStack() as stack:

        def confine(rules=None, ports=()):
            backend = capped(abi, mode)
            if mode != PORTS and "notification" in str(backend(SandboxPolicy(project), project).gaps()):
                pytest.skip("needs seccomp user notification")
            workspace = LocalWorkspace(
                SandboxPolicy(project, rules or {}, host_ports=ports), backend, environ
            )
            stack.push_async_callback(workspace.aclose)
            return Box(workspace)

        yield confine


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Servers on the host. A socket's path is given from `tmp_path`, as the whole may be too long."""
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as stack:

        def serve(address=("127.0.0.1", 0), kind=socket.SOCK_STREAM):
            family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
            server = stack.enter_context(socket.socket(family, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            return server.getsockname()[1]

        yield serve


def running(pid):
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_text()
        return "State:\tZ" not in status or "Threads:\t1\n" not in status
    return False


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


@every_abi
async def test_nothing_outside_can_be_written(confine, project, tmp_path):
    write(tmp_path / "home", {"notes": "kept", "directory/x": ""})
    box = confine()
    assert await box.shell("mkdir a; echo 1 >a/f; echo 2 >a/f; mv a/f g; echo >$TMPDIR/t; cat g") == (0, "2")
    outcomes = await box.python("""
        notes = os.path.expanduser("~/notes")
        attempt(open, notes, "a")
        attempt(open, notes + "2", "w")
        attempt(os.truncate, notes, 0)
        attempt(os.open, notes, os.O_RDONLY | os.O_TRUNC)
        attempt(os.open, notes, os.O_ACCMODE | os.O_TRUNC)
        attempt(os.unlink, notes)
        attempt(os.rename, notes, "taken")
        attempt(os.link, notes, "linked")
        attempt(os.mkdir, "../new")
        os.symlink(notes, "link")
        attempt(open, "link", "w")
    """)
    assert len(outcomes) == 10 and set(outcomes) <= {"EACCES", "EXDEV"}
    assert (tmp_path / "home/notes").read_text() == "kept"


@every_abi
async def test_moving_and_truncating_inside_work_or_are_listed_as_gaps(confine, project, abi):
    write(project, {"a/one": "1", "b/two": "2"})
    outcomes = await confine().python("""
        attempt(os.rename, "a/one", "b/one")
        attempt(os.link, "b/two", "a/two")
        attempt(os.truncate, "b/two", 0)
    """)
    gaps = str(capped(abi)(SandboxPolicy(project), project).gaps())
    moving = "EXDEV" if "renamed" in gaps else "ok"
    assert outcomes == [moving, moving, "EACCES" if "truncate" in gaps else "ok"]
    assert (outcomes == ["ok"] * 3) == (min(abi, ABI) >= 3)


@every_abi
async def test_hidden_paths_and_their_exceptions(confine, project, tmp_path):
    home = tmp_path / "home"
    secrets = [".ssh/id", ".netrc", "dotfiles/aws/key", "state/journal", "state/output/inner/x"]
    plain = ["notes", "dotfiles/vimrc", "state/output/log", "state/cache/wheel"]
    write(home, dict.fromkeys(secrets, "secret\n") | dict.fromkeys(plain, "plain\n"))
    (home / ".aws").symlink_to("dotfiles/aws")
    (home / "shortcut").symlink_to(".ssh")
    (project / "planted").symlink_to(home / ".ssh/id")
    (project / "planted-directory").symlink_to(home)
    hidden = [".ssh", ".netrc", ".aws", ".later", "state", "state/output/inner"]
    box = confine(
        {home / name: PathAccess.HIDDEN for name in hidden}
        | {home / "state/output": PathAccess.READ, home / "state/cache": PathAccess.WRITE}
        | {project / "planted": PathAccess.READ, project / "planted-directory/.ssh": PathAccess.WRITE}
    )
    assert await box.shell(f"cd; ls / . >/dev/null && cat {' '.join(plain)} | uniq") == (0, "plain")
    write(home, {".later": "secret"})
    names = [
        *secrets,
        ".aws/key",
        "shortcut/id",
        ".later",
        f"{project}/planted",
        f"/proc/self/root{home}/.netrc",
    ]
    _, output = await box.shell(f"cd; cat {' '.join(names)}")
    assert "secret" not in output.replace(str(tmp_path), "") and output.count("denied") == len(names)
    assert (await box.shell("echo >~/state/cache/new"))[0] == 0
    for script in ("echo >~/state/output/new", "echo >~/state/new", "ln ~/.netrc mine"):
        assert (await box.shell(script))[0] != 0, script


async def test_a_root_that_is_read_only(confine, project):
    write(project, {"file": "text", ".env": "secret"})
    box = confine({project: PathAccess.READ, project / ".env": PathAccess.HIDDEN})
    assert await box.shell("exec 2>/dev/null; echo x >file; echo >new; cat .env file; ls") == (0, "textfile")


def test_enforces_only_what_lies_outside_writable_directories(project, tmp_path):
    (project / "hooks").symlink_to(tmp_path / "elsewhere")
    (tmp_path / ".token").symlink_to(project / "token")
    rules = dict.fromkeys([tmp_path / ".ssh", tmp_path / ".token", project / ".env"], PathAccess.HIDDEN)
    rules |= dict.fromkeys([tmp_path / "docs", project / ".mcp.json", project / "hooks"], PathAccess.READ)
    backend = Landlock(SandboxPolicy(project, rules), tmp_path)
    assert [path.name for path in rules if backend.enforces(path)] == [".ssh", "docs"]
    assert Landlock(SandboxPolicy(project, rules | {project: PathAccess.READ}), tmp_path).enforces(
        project / ".env"
    )


@both_abis
async def test_ordinary_devices_work_and_no_others(confine, tmp_path):
    box = confine()
    script = "echo a >/dev/null; head -c1 /dev/urandom >/dev/zero; cat <(echo b) >/dev/stdout"
    assert await box.shell(script) == (0, "b")
    assert await box.python("""
        import fcntl, termios
        master, terminal = os.openpty()
        attempt(os.open, os.ttyname(terminal), os.O_RDWR)
        attempt(fcntl.ioctl, terminal, termios.TIOCSTI, b"x")
        attempt(os.mknod, "null", 0o20600, os.makedev(1, 3))
    """) in (["ok", "EPERM", "EACCES"], ["ok", "EPERM", "EPERM"])
    capabilities = "000000000000000b" if os.geteuid() == 0 else "0" * 16
    assert await box.shell("awk '/CapPrm/ {print $2}' /proc/self/status") == (0, capabilities)


async def test_block_devices_are_not_granted(confine, tmp_path):
    try:
        os.mknod(tmp_path / "disk", 0o60600, os.makedev(240, 0))  # a number that no driver has
    except PermissionError:
        pytest.skip("needs the right to make a device")
    box = confine({tmp_path / "state": PathAccess.HIDDEN})
    assert await box.python("attempt(open, '../disk')") == ["EACCES"]


@brokered
async def test_programs_can_talk_to_themselves(confine):
    assert await confine().python("""
        import asyncio, multiprocessing, threading

        async def echo():
            async def greet(reader, writer):
                writer.write(b"asyncio")
                writer.close()
            server = await asyncio.start_server(greet, "localhost", 0, family=AF_INET)
            reader, _ = await asyncio.open_connection("localhost", server.sockets[0].getsockname()[1])
            print((await reader.read()).decode())

        if __name__ == "__main__":
            asyncio.run(echo())
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                print(pool.apply(str, ["forkserver"]))
            with multiprocessing.get_context("fork").Manager() as manager:
                print(manager.list(["manager"])[0])
            attempt(socketpair)
            attempt(if_nameindex)
            everywhere = create_server(("", 0))
            port = everywhere.getsockname()[1]
            dial(("0.0.0.0", port))
            thread = threading.Thread(target=dial, args=[("127.0.0.1", port)])
            thread.start()
            thread.join()
            everywhere.close()
            dial(("127.0.0.1", port))
            for name in ("relative.sock", f"\\0jumar-test-{os.getpid()}"):
                with create_server(name, family=AF_UNIX):
                    dial(name, AF_UNIX)
            dial("missing.sock", AF_UNIX)
    """) == ["asyncio", "forkserver", "manager", *["ok"] * 4, "ECONNREFUSED", "ok", "ok", "ENOENT"]


async def test_ipv6_loopback(confine, serve):
    try:
        host = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("needs IPv6")
    with host:
        assert (
            await confine().python(f"""
            own = create_server(("::", 0), family=AF_INET6, dualstack_ipv6=True)
            for name in ("::1", "::", "::ffff:127.0.0.1", "::ffff:0.0.0.0"):
                dial((name, own.getsockname()[1]), AF_INET6)
            dial(("127.0.0.1", own.getsockname()[1]))
            dial(("::1", {host.getsockname()[1]}), AF_INET6)
            dial(("::ffff:127.0.0.1", {serve()}), AF_INET6)
        """)
            == ["ok"] * 5 + ["EACCES"] * 2
        )


async def test_a_server_serves_the_next_command_and_a_blocked_connect_holds_up_nobody(confine, project):
    box = confine()
    source = """
        import threading
        full = create_server("full.sock", family=AF_UNIX, backlog=0)
        threading.Thread(target=lambda: [dial("full.sock", AF_UNIX) for _ in range(3)]).start()
        server = create_server(("127.0.0.1", 0))
        os.symlink(str(server.getsockname()[1]), "port")
        while True:
            server.accept()[0].sendall(b"hello")
    """
    await box.workspace.shell(box.command(source), lambda _: None)
    assert eventually((project / "port").is_symlink)
    for _ in range(3):
        assert await box.shell("cat </dev/tcp/127.0.0.1/$(readlink port)") == (0, "hello")


@brokered
async def test_the_hosts_servers_are_out_of_reach_unless_granted(confine, serve, project):
    closed, granted, abstract = serve(), serve(), f"\0jumar-test-{os.getpid()}"
    for name in ("host.sock", "project/shared.sock", "project/hidden.sock", abstract):
        serve(name)
    (project / "link.sock").symlink_to("../host.sock")
    box = confine({project / "hidden.sock": PathAccess.HIDDEN}, ports=(granted,))
    assert (
        await box.python(f"""
        dial(("127.0.0.1", {granted}))
        dial("shared.sock", AF_UNIX)
        same_port = create_server(("127.0.0.2", {closed}))
        dial(("127.0.0.2", {closed}))
        dial(("127.0.0.1", {closed}))
        dial(("0.0.0.0", {closed}))
        for name in ("../host.sock", "link.sock", "hidden.sock", {abstract!r}):
            dial(name, AF_UNIX)
    """)
        == ["ok"] * 3 + ["EACCES"] * 6
    )


@pytest.mark.parametrize("host", ["192.0.2.1", "10.0.0.1", "2001:db8::1", "::ffff:192.0.2.1", "::127.0.0.1"])
def test_an_outside_address_is_unreachable_even_on_a_granted_port(host):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    packed = socket.inet_pton(family, host)
    address = struct.pack("H", family) + struct.pack("!H", 8080)
    address += bytes(4) + packed + bytes(4) if ":" in host else packed + bytes(8)
    with pytest.raises(OSError, match="Network is unreachable"):
        AddressChecker(LaunchPlan(4, ON_BEHALF, [8080], {})).approve(address, 0, contextlib.ExitStack())


@both_abis
async def test_the_ways_round_connect_are_closed(confine, serve):
    serve("datagram.sock", socket.SOCK_DGRAM)
    numbers = Syscalls(os.uname().machine).numbers
    assert await confine().python(f"""
        libc = ctypes.CDLL(None, use_errno=True)
        def call(*words):
            libc.syscall(*map(ctypes.c_long, words))
            print(errno.errorcode[ctypes.get_errno()])
        attempt(socket, AF_INET, SOCK_DGRAM)
        attempt(socket, AF_INET6, SOCK_RAW, IPPROTO_TCP)
        attempt(socket, AF_INET, SOCK_STREAM, 262)
        attempt(socket, AF_PACKET, SOCK_RAW)
        attempt(socket, AF_VSOCK)
        attempt(socket, AF_UNIX, SOCK_RAW)
        attempt(lambda: socket(AF_UNIX, SOCK_DGRAM).sendto(b"x", "../datagram.sock"))
        attempt(lambda: socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", "../datagram.sock"))
        attempt(socket().sendto, b"x", MSG_FASTOPEN, ("127.0.0.1", {serve()}))
        attempt(socket().sendmsg, [b"x"], [], MSG_FASTOPEN, ("127.0.0.1", {serve()}))
        attempt(socket().setsockopt, IPPROTO_IP, IP_OPTIONS, b"")
        call({numbers["io_uring_setup"]}, 0, 0)
        call({numbers["keyctl"]}, -1)
        call({numbers["seccomp"]}, 1, 8, 0)
        unused = socket()
        call({numbers["connect"]}, unused.fileno(), 0, 16)
        call({numbers["connect"]}, unused.fileno(), 0, -1)
    """) == [
        *["EACCES"] * 8,
        *["ENOTSUP", "ENOTSUP", "ENOPROTOOPT", "ENOSYS", "ENOSYS", "EBUSY", "EFAULT", "EINVAL"],
    ]


@pytest.mark.parametrize("machine", seccomp.ARCHITECTURES)
def test_the_filter_knows_one_table_of_calls(machine):
    kernel = Syscalls(machine)
    code = seccomp.assemble(kernel, seccomp.rules(LaunchPlan(1, ON_BEHALF, [], {}), [-1]))

    def outcome(architecture, number):
        data, steps = struct.pack("II56x", number, architecture), list(struct.iter_unpack("HBBI", code))
        value = at = 0
        while steps[at][0] != 0x06:
            operation, if_true, if_false, operand = steps[at]
            if operation in (0x20, 0x54):
                value = value & operand if operation == 0x54 else struct.unpack_from("I", data, operand)[0]
            holds = value == operand if operation == 0x15 else value >= operand
            at += 1 + (if_true if holds else if_false)
        return steps[at][3]

    native, connect = seccomp.ARCHITECTURES[machine], {"x86_64": 42, "aarch64": 203}[machine]
    assert outcome(native, connect) == seccomp.NOTIFY
    assert outcome(native, 1) == seccomp.ALLOW
    assert outcome(native, 0x40000000 | connect) == outcome(0x40000003, 102) == seccomp.KILL


@pytest.mark.parametrize("mode", [PORTS])
@pytest.mark.parametrize("abi", [3, UBUNTU_24, NEWEST])
async def test_without_notification_only_granted_ports_are_open(confine, serve, project, abi, mode):
    closed, granted = serve(), serve()
    serve("host.sock")
    assert await confine(ports=(granted,)).python(f"""
        dial(("127.0.0.1", {granted}))
        dial(("127.0.0.1", {closed}))
        dial("../host.sock", AF_UNIX)
        attempt(socketpair)
    """) == ["ok" if min(abi, ABI) >= 4 else "EACCES", "EACCES", "EACCES", "ok"]
    assert "cannot reach their own servers" in str(capped(abi, mode)(SandboxPolicy(project), project).gaps())


@pytest.mark.parametrize(
    ("refused", "gap"), [(("pidfd_getfd", []), "pidfd_getfd"), (("seccomp", [(1, 8, 8)]), "notification")]
)
def test_a_stricter_container_is_noticed(project, environ, refused, gap):
    source = f"""
        import os, pathlib
        from jumar.workspace.backends.landlock import seccomp
        from jumar.workspace.backends.landlock.backend import Landlock
        from jumar.workspace.backends.landlock.syscalls import Syscalls
        from jumar.workspace.policy import SandboxPolicy
        kernel, here = Syscalls(os.uname().machine), pathlib.Path.cwd()
        kernel.forbid_new_privileges()
        seccomp.install(kernel, [(*{refused}, seccomp.ERRNO | {errno.EPERM})], listen=False)
        print(Landlock(SandboxPolicy(here), here).gaps())
    """
    env = environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    argv = [sys.executable, "-c", textwrap.dedent(source)]
    assert gap in subprocess.check_output(argv, cwd=project, env=env, text=True)


def test_a_kernel_without_landlock_is_named(project, monkeypatch):
    def absent(_):
        raise OSError(errno.EOPNOTSUPP, "")

    monkeypatch.setattr(Syscalls, "landlock_abi", absent)
    with pytest.raises(SandboxError, match="lsm="):
        Landlock(SandboxPolicy(project), project).argv_prefix()


@both_abis
async def test_the_harness_can_be_neither_read_nor_signalled(confine, project, abi):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        outcomes = await confine().python(f"""
            attempt(lambda: open("/proc/{os.getpid()}/environ").read())
            attempt(os.kill, {os.getpid()}, 0)
            attempt(os.kill, os.getpid(), 0)
            attempt(os.kill, {other.pid}, 0)
        """)
    listed = "signal" in str(capped(abi)(SandboxPolicy(project), project).gaps())
    assert outcomes == ["EACCES", "EPERM", "ok", "ok" if listed else "EPERM"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
async def test_git_commits(confine):
    script = "git init -q; echo >f; git add f; git -c user.name=a -c user.email=a@b commit -qm one; git log"
    assert (await confine().shell(script))[1].endswith("one")


FAMILY = """
    setsid sleep 600 >/dev/null 2>&1 &
    parent() { awk '{print $4}' /proc/$1/stat; }
    supervisor=$(parent $PPID)
    echo $! $PPID $supervisor $(parent $supervisor) >pids.new; mv pids.new pids
    wait
"""


def family(project):
    """A detached process, its reaper, the supervisor and the launcher."""
    assert eventually((project / "pids").exists)
    return [int(pid) for pid in (project / "pids").read_text().split()]


@pytest.mark.parametrize("ending", ["close", "kill supervisor", "stop supervisor", "kill launcher"])
async def test_nothing_is_left_behind(confine, project, ending):
    box = confine()
    await box.workspace.shell(FAMILY, lambda _: None)
    *_, supervisor, launcher = pids = family(project)
    assert all(map(running, pids))
    if ending == "close":
        await box.workspace.stop()
    else:
        target = launcher if "launcher" in ending else supervisor
        os.kill(target, signal.SIGSTOP if "stop" in ending else signal.SIGKILL)
    assert eventually(lambda: not running(launcher))
    assert await box.shell("echo again") == (0, "again")
    assert eventually(lambda: not any(map(running, pids)))


def test_nothing_outlives_a_killed_harness(project, environ, tmp_path):
    source = f"""
        import asyncio, os, pathlib
        from jumar.workspace.backends.landlock.backend import Landlock
        from jumar.workspace.local import LocalWorkspace
        from jumar.workspace.policy import SandboxPolicy
        async def main():
            workspace = LocalWorkspace(SandboxPolicy(pathlib.Path.cwd()), Landlock, os.environ)
            await (await workspace.shell({FAMILY!r}, print)).wait()
        asyncio.run(main())
    """
    env = environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(source)], cwd=project, env=env) as harness:
        try:
            pids = family(project)
        finally:
            harness.kill()
    assert eventually(lambda: not any(map(running, pids)))
