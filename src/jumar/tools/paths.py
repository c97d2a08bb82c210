"""Resolves the paths that the model gives, and formats paths for it."""

import os
import re
from pathlib import Path

from jumar.core.protocols.workspace import Workspace
from jumar.tools.programs import python_program, run_program
from jumar.util.errors import ToolError

_UNPRINTABLE = re.compile("[\x00-\x1f\udc80-\udcff]")
_ESCAPED = re.compile(rb"\\x(0[1-9a-f]|[189a-f][0-9a-f])")
_SUGGESTION_SECONDS = 1


def escaped(path: Path | str) -> str:
    """Write undecodable bytes and control characters as `\\xNN`, which `locate` reverses."""
    return _UNPRINTABLE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", str(path))


def relative(workspace: Workspace, path: Path) -> Path:
    return path.relative_to(workspace.root) if path.is_relative_to(workspace.root) else path


def display_path(workspace: Workspace, path: Path) -> str:
    return escaped(relative(workspace, path))


def locate(workspace: Workspace, given: str) -> Path:
    """Resolve a path from the model, which need not exist."""
    if not given.strip() or "\0" in given:
        raise ToolError("The path is empty or contains a NUL. Give an absolute or project-relative path.")
    path = workspace.resolve(given)
    if "\\x" in given and not exists(workspace, path):
        name = _ESCAPED.sub(lambda match: bytes([int(match[1], 16)]), os.fsencode(given))
        return workspace.resolve(os.fsdecode(name))
    return path


def exists(workspace: Workspace, path: Path) -> bool:
    try:
        workspace.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


async def locate_existing(workspace: Workspace, given: str) -> Path:
    """Resolve a path from the model. If it does not exist, raise `ToolError` with similar names."""
    path = locate(workspace, given)
    if exists(workspace, path):
        return path
    output = bytearray()
    job = {"missing": str(path), "root": str(workspace.root), "seconds": _SUGGESTION_SECONDS}
    await run_program(workspace, python_program("near_names", job), output.extend, _SUGGESTION_SECONDS + 3)
    near = [Path(os.fsdecode(name)) for name in bytes(output).split(b"\0")[:-1]]
    names = [display_path(workspace, other) for other in near if workspace.can_read(other)][:3]
    advice = f"Did you mean {' or '.join(names)}?" if names else f"Relative paths start at {workspace.root}."
    raise ToolError(f"{display_path(workspace, path)} does not exist. {escaped(advice)}")
