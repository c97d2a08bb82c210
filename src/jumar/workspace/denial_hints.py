"""Explains the errors in a command's output that the sandbox caused, and how to allow what it blocked.

An error is attributed to the sandbox only if the policy really forbids what it names.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from jumar.workspace.git_layout import CONFIG_ADVICE, is_git_config
from jumar.workspace.policy import PathAccess, SandboxPolicy

_REFUSED = (
    r"(?i)read-only file system|permission denied|not permitted|resource busy|EROFS|EACCES|EBUSY"
    r"|ENOENT.*, mkdir '"  # as Node reports a read-only directory
)
# Landlock refuses a connection in the same words as a write, and such a line may quote a URL's path.
_CONNECTING = r"(?i)/dev/tcp/|\bconnect(ion|ing)?[ :(]|\bdial (tcp|unix)"
_ABSENT = r"(?i)no such file|ENOENT"
_PATH = r"""['"‘`]([^'"’`\n]+)['"’`]|(?<![\w:/])([\w.~@+-]*/[\w./@+-]+|\.?\w[\w.-]*(?=: ))"""
_NO_ROUTE = (
    r"(?i)network is unreachable|could not resolve host|failure in name resolution|EAI_AGAIN|ENETUNREACH"
)
_UNSIGNED = r"gpg failed to sign|Couldn't (load public key|get agent socket)"
_LOCAL_PORT = r"(?:localhost|127\.0\.0\.1|::1)\D{0,24}?(\d{2,5})\b"
_CONTROL_SOCKET = r"(?:/var)?/run/[\w./-]*(?:\.sock\w*|\.s\.PGSQL\.\d+)"


def denial_hints(output: str, policy: SandboxPolicy, resolve: Callable[[str], Path]) -> list[str]:
    """Return up to three hints for the model, from the end of a failed command's output."""
    tail = output[-6000:]
    if re.search(_UNSIGNED, tail):
        return [
            "The sandbox cannot reach signing keys or their agents. To sign, set "
            "dangerouslyDisableSandbox, which asks the user."
        ]
    return list(dict.fromkeys([*_path_hints(tail, policy, resolve), *_network_hints(tail, policy)]))[:3]


def _path_hints(output: str, policy: SandboxPolicy, resolve: Callable[[str], Path]) -> Iterator[str]:
    for line in output.split("\n"):
        refused = re.search(_REFUSED, line)
        if re.search(_CONNECTING, line) or not (refused or re.search(_ABSENT, line)):
            continue
        # The last path on the line is the one refused; the first is often the program that complains.
        for quoted, bare in re.findall(_PATH, line[:500])[::-1]:
            path = resolve(quoted or bare)
            access = policy.access(path)
            write_refused = refused and access is PathAccess.READ
            if path in policy.unreadable:
                yield f"A deny rule hides {path}. Do without it, or ask the user."
            elif access is PathAccess.HIDDEN:
                yield f"The sandbox hides {path}. The user can grant it in sandbox.filesystem.allowRead."
            elif refused and policy.protects(path):
                yield f"{path} is protected, so the sandbox keeps it read-only."
            elif write_refused and is_git_config(path) and policy.writable_around(path):
                yield CONFIG_ADVICE
            elif write_refused and path.is_relative_to(policy.root):
                yield f"The sandbox keeps {path} read-only. Leave it as it is, or ask the user to change it."
            elif write_refused and _user_could_write(path):
                yield f"The sandbox blocks writing {path}. {_grant_advice(path, resolve('~'))}"
            elif "/" not in quoted + bare:
                continue
            break


def _network_hints(output: str, policy: SandboxPolicy) -> Iterator[str]:
    if re.search(_NO_ROUTE, output):
        yield "The sandbox has no direct network. Programs that obey HTTPS_PROXY can reach granted hosts."
    socket = re.search(_CONTROL_SOCKET, output)
    if socket and os.path.exists(socket[0]):
        yield f"The sandbox hides {socket[0]}. The user can list this program in sandbox.excludedCommands."
    if re.search(r"(?i)refused|permission denied|EACCES|failed to connect|could not connect", output):
        ports = set(map(int, re.findall(_LOCAL_PORT, output))) - set(policy.host_ports)
        for port in sorted(ports & _listening_on_host() if ports else ()):
            yield f"Port {port} is on the host, outside the sandbox. The user can grant --allow-port {port}."


def _grant_advice(path: Path, home: Path) -> str:
    """Advise how to make this path writable, without granting all of /tmp or of the home directory."""
    directory = _nearest_directory(path)
    if directory in (Path("/tmp").resolve(), Path("/var/tmp").resolve()):
        return "Use $TMPDIR for temporary files."
    if directory not in (home, *home.parents, home / ".config", home / ".local", home / ".local/share"):
        return f"The user can grant --add-dir {directory}."
    first = directory.joinpath(*path.relative_to(directory).parts[:1])
    if first == directory:
        return "Write elsewhere."
    what = "grant it" if os.path.exists(first) else f"make {first} and grant it"
    return f"The user can {what} in sandbox.filesystem.allowWrite."


def _nearest_directory(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.isdir(each))


def _user_could_write(path: Path) -> bool:
    is_program = os.path.isfile(path) and os.access(path, os.X_OK)
    return not is_program and os.access(path if os.path.exists(path) else _nearest_directory(path), os.W_OK)


def _listening_on_host() -> set[int]:
    ports: set[int] = set()
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError):
            rows = re.findall(r":([0-9A-F]{4}) \S+ 0A ", Path("/proc/net", table).read_text())
            ports.update(int(port, 16) for port in rows)
    return ports
