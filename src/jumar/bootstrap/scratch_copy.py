"""A throwaway copy of the project with a sandbox of its own, in which the tests can run on altered code."""

import contextlib
import os
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

from jumar.checkpoints.workspace_copy import copy_tree
from jumar.core.protocols.workspace import ScratchCopy, Workspace
from jumar.util.errors import JumarError
from jumar.util.threads import in_thread
from jumar.workspace.local import LocalWorkspace
from jumar.workspace.scratch import ScratchDirectory

_MAX_FILES = 200_000
_MAX_BYTES = 4 << 30
_MAX_COPIED_FILE_BYTES = 32 << 20
_ENVIRONMENTS = (".tox", ".nox")


@contextlib.asynccontextmanager
async def open_scratch_copy(workspace: Workspace, check: str) -> AsyncIterator[ScratchCopy]:
    """Copy the workspace. Commands in the copy can write to it, and not to the original."""
    if not isinstance(workspace, LocalWorkspace):
        raise JumarError("the sandbox is on another machine.")
    private = ScratchDirectory()
    try:
        directory = private.path / "copy" / (workspace.root.name or "workspace")
        directory.parent.mkdir()
        environments = await in_thread(lambda: _copy(workspace, directory))
        view = workspace.view_of_copy(directory, environments, check)
        try:
            yield ScratchCopy(view, directory, workspace.root, private.path)
        finally:
            await view.aclose()
    finally:
        await in_thread(private.remove)


def _copy(workspace: LocalWorkspace, directory: Path) -> list[Path]:
    """Copy the files, and link those that tests only read. Return the Python environments among them."""
    root, prefix = workspace.root, workspace.originals_prefix
    linked: list[Path] = []
    files = size = 0

    def is_copied(path: Path) -> bool:
        nonlocal files, size
        if not workspace.can_read(path) or path == directory.parents[1]:
            return False
        file_size = path.lstat().st_size
        if path.name in _ENVIRONMENTS or file_size > _MAX_COPIED_FILE_BYTES:
            linked.append(path)
            return False
        files, size = files + 1, size + file_size
        if files > _MAX_FILES or size > _MAX_BYTES:
            raise JumarError(f"it has over {_MAX_FILES:,} files or {_MAX_BYTES >> 30} GiB.")
        return True

    environments = copy_tree(root, directory, is_copied, link=True, link_prefix=prefix)
    # At its own path, cargo's earlier build is still valid.
    if prefix and os.path.isfile(root / "target/CACHEDIR.TAG") and not (root / "target").is_symlink():
        shutil.copytree(
            root / "target",
            directory / "target",
            symlinks=True,
            ignore=shutil.ignore_patterns("incremental", "release", "doc"),
        )
    for path in linked:
        (directory / path.relative_to(root)).symlink_to(f"{prefix}{path}")
    return environments
