"""Where a task may work, and keeping two tasks out of one folder."""

import asyncio
import contextlib
import fcntl
import hashlib
import os
import re
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

from jumar.bootstrap.sandbox_config import existing_folder
from jumar.config.home import make_private, state_folder
from jumar.config.settings import read_settings
from jumar.options.config import SessionConfig
from jumar.util.errors import UsageError

_RETRY_SECONDS = 0.05
_RELATIVE_PATH_RULE = re.compile(r"(Read|Edit|Write|Glob|Grep)\((?!\s*(//|~))")


def workspace_under(root: Path, name: str, options: SessionConfig) -> Path:
    if not Path(os.path.realpath(root / name)).is_relative_to(root):
        raise UsageError(f"The workspace {name} is outside {root}. Name that folder or one under it.")
    folder = existing_folder(root / name, "The workspace")
    if folder == root:
        return root
    if any(part.startswith(".") for part in folder.relative_to(root).parts):
        raise UsageError(f"The workspace {name} is in a hidden folder. Leave workspace out, or name another.")
    if limit := _tied_to(root, options):
        raise UsageError(
            f"The server's {limit} would not hold in {name}. "
            "Leave workspace out, and name the folder in the prompt."
        )
    return folder


def _tied_to(root: Path, options: SessionConfig) -> str | None:
    """A limit that is relative to the server's folder, and so would be lost in another."""
    if options.check or options.protect:
        return "--check" if options.check else "--protect"
    for file in (*root.glob(".jumar/settings*.json"), *root.glob(".claude/settings*.json")):
        return str(file.relative_to(root))
    state = state_folder(options.variables)
    found = read_settings(
        root, state, options.variables, extra=options.settings, sources=[], show=lambda _: None
    )
    rules = [*options.disallowed_tools, *(r.text for r in found.settings().rules if r.behaviour != "allow")]
    return next((f"rule {rule}" for rule in rules if _RELATIVE_PATH_RULE.match(rule)), None)


@contextlib.asynccontextmanager
async def alone_in(folders: Sequence[Path], state: Path, waiting: Callable[[], None]) -> AsyncIterator[None]:
    """Holds against every server with this state folder, and for folders above and below these too."""
    kinds = {parent: fcntl.LOCK_SH for folder in folders for parent in folder.parents}
    kinds |= dict.fromkeys(folders, fcntl.LOCK_EX)
    locks = make_private(state, "folder-locks")
    with contextlib.ExitStack() as stack:
        files = {
            stack.enter_context(
                open(locks / hashlib.sha256(bytes(path)).hexdigest()[:32], "ab")
            ).fileno(): kind
            for path, kind in kinds.items()
        }
        stack.callback(_release, files)  # a child between fork and exec would keep them
        if not _take(files):
            waiting()
            while not _take(files):
                await asyncio.sleep(_RETRY_SECONDS)
        yield


def _take(files: dict[int, int]) -> bool:
    """All or none, so that two tasks never wait for each other."""
    try:
        for file, kind in files.items():
            fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        _release(files)
        return False
    return True


def _release(files: dict[int, int]) -> None:
    for file in files:
        fcntl.flock(file, fcntl.LOCK_UN)
