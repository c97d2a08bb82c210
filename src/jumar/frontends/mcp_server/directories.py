"""Decides where a task may work, and keeps two tasks out of the same directory."""

import asyncio
import contextlib
import hashlib
import os
import re
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from jumar.config.settings import read_settings
from jumar.config.state_directory import make_private, state_dir
from jumar.options.config import SessionConfig
from jumar.util.errors import UsageError
from jumar.util.files import existing_dir
from jumar.util.locks import lock, unlock

_RETRY_SECONDS = 0.05
_RELATIVE_PATH_RULE = re.compile(r"(Read|Edit|Write|Glob|Grep)\((?!\s*(//|~))")


def workspace_under(root: Path, name: str, options: SessionConfig) -> Path:
    """Resolve a task's workspace. It must be under `root`, and the server's restrictions must apply in it."""
    if not Path(os.path.realpath(root / name)).is_relative_to(root):
        raise UsageError(f"The workspace {name} is outside {root}. Name that directory or one under it.")
    directory = existing_dir(root / name, "The workspace")
    if directory == root:
        return root
    if any(part.startswith(".") for part in directory.relative_to(root).parts):
        raise UsageError(f"The workspace {name} is in a hidden directory. Name another, or none.")
    if restriction := _root_relative_restriction(root, options):
        raise UsageError(
            f"The server's {restriction} would not apply in {name}. "
            "Leave workspace out, and name the directory in the prompt."
        )
    return directory


def _root_relative_restriction(root: Path, options: SessionConfig) -> str | None:
    """Name a restriction that is relative to `root`, and so would be lost in another directory."""
    if options.check or options.protect:
        return "--check" if options.check else "--protect"
    for file in (*root.glob(".jumar/settings*.json"), *root.glob(".claude/settings*.json")):
        return str(file.relative_to(root))
    state = state_dir(options.variables)
    found = read_settings(
        root, state, options.variables, extra=options.settings, sources=[], emit=lambda _: None
    )
    rules = [*options.disallowed_tools, *(r.text for r in found.settings().rules if r.behaviour != "allow")]
    return next((f"rule {rule}" for rule in rules if _RELATIVE_PATH_RULE.match(rule)), None)


@contextlib.asynccontextmanager
async def lock_directories(
    directories: Sequence[Path], state: Path, on_wait: Callable[[], None]
) -> AsyncIterator[None]:
    """Lock directories, with their parents and subdirectories, against all servers that share `state`."""
    is_shared = {parent: True for directory in directories for parent in directory.parents}
    is_shared |= dict.fromkeys(directories, False)
    locks = make_private(state, "folder-locks")
    with contextlib.ExitStack() as stack:
        files: dict[BinaryIO, bool] = {}
        for path, shared in is_shared.items():
            name = hashlib.sha256(bytes(path)).hexdigest()[:32]
            file = stack.enter_context(open(locks / name, "ab"))
            stack.callback(unlock, file)
            files[file] = shared
        if not _try_lock_all(files):
            on_wait()
            while not _try_lock_all(files):
                await asyncio.sleep(_RETRY_SECONDS)
        yield


def _try_lock_all(files: dict[BinaryIO, bool]) -> bool:
    """Take all the locks or none, so that two tasks cannot deadlock."""
    if all(lock(file, shared=shared, wait=False) for file, shared in files.items()):
        return True
    for file in files:
        unlock(file)
    return False
