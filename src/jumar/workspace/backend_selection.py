"""Chooses a sandbox backend by trying it."""

import os
import shlex
import sys
from collections.abc import Mapping

from jumar.core.protocols.workspace import wait_and_stop
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.errors import UsageError
from jumar.workspace.backends.base import SandboxBackend
from jumar.workspace.backends.bubblewrap import Bubblewrap
from jumar.workspace.backends.seatbelt import Seatbelt
from jumar.workspace.local import LocalWorkspace
from jumar.workspace.policy import PathAccess, SandboxPolicy
from jumar.workspace.processes import SandboxError
from jumar.workspace.scratch import ScratchDirectory
from jumar.workspace.setup import WorkspaceSetup

LOCAL_SANDBOXES = ("seatbelt",) if sys.platform == "darwin" else ("bubblewrap", "landlock")
_FIXES = {
    "bubblewrap": "Install bubblewrap (`apt install bubblewrap`), and allow it user namespaces.",
    "landlock": "Landlock needs Linux 5.13 or later with it enabled.",
    "seatbelt": "Seatbelt needs macOS, and cannot start inside another sandbox.",
}
_TRIAL_SECONDS = 30


async def open_workspace(
    policy: SandboxPolicy,
    sandbox: str,
    environ: Mapping[str, str],
    emit: Emit,
    setup: WorkspaceSetup | None = None,
) -> LocalWorkspace:
    """Open a workspace in the named sandbox. `auto` takes the first that works, and warns of a fallback."""
    if sandbox not in ("auto", "none", *_FIXES):
        choices = ", ".join(_FIXES)
        raise UsageError(f"There is no sandbox named {sandbox!r}. Choose auto, {choices}, e2b or none.")
    if sandbox == "none":
        return LocalWorkspace(policy, SandboxBackend, environ, setup)
    failures: list[str] = []
    for name in LOCAL_SANDBOXES if sandbox == "auto" else (sandbox,):
        try:
            workspace = await _verify(LocalWorkspace(policy, _backend(name), environ, setup), policy)
        except SandboxError as error:
            failures.append(f"The {name} sandbox does not work here: {error}. {_FIXES[name]}")
            continue
        if failures:
            warning = f"Using {name}, which enforces less (see `jumar doctor`). {' '.join(failures)}"
            emit(WarningMessage(warning))
        return workspace
    if sandbox != "auto":
        raise UsageError(failures[0])
    emit(WarningMessage(f"No sandbox works, so commands ask before they run. {' '.join(failures)}"))
    return LocalWorkspace(policy, SandboxBackend, environ, setup)


def _backend(name: str) -> type[SandboxBackend]:
    if name == "landlock":
        from jumar.workspace.backends.landlock.backend import Landlock  # only a fallback

        return Landlock
    return Seatbelt if name == "seatbelt" else Bubblewrap


async def _verify(workspace: LocalWorkspace, policy: SandboxPolicy) -> LocalWorkspace:
    """Prove that a command can write inside the workspace, and cannot write outside it."""
    outside = ScratchDirectory()
    try:
        escaped, inside = outside.path / "trial", workspace.scratch / "trial"
        script = f"echo >{shlex.quote(str(escaped))}; echo >{shlex.quote(str(inside))}"
        trial = await workspace.shell(script, lambda _: None, cwd=workspace.scratch)
        await wait_and_stop(trial, _TRIAL_SECONDS)
        if os.path.exists(escaped) and policy.access(escaped) is not PathAccess.WRITE:
            raise SandboxError("a write outside the workspace was not refused")
        inside.unlink()
    except BaseException as error:
        await workspace.aclose()
        if isinstance(error, OSError):
            raise SandboxError(f"a trial command failed: {error.strerror}") from None
        raise
    finally:
        outside.remove()
    return workspace
