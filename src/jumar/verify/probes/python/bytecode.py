"""Lets the check's bytecode cache, which starts empty, reuse the bytecode of installed packages."""

import os
import sys
from _frozen_importlib_external import SourceFileLoader  # importlib itself would have to be compiled

_UNCHECKED = b"\1\0\0\0"  # the flags of a cached module that is never compared with its source
_LIBRARIES = [
    (os.path.join(prefix, directory), os.path.join(os.path.realpath(prefix), ""))
    for prefix in (sys.prefix, sys.base_prefix)
    for directory in ("lib", "local/lib")
]


def installed_copy(path: str) -> "str | None":
    """For a file missing from the cache, return the installed copy beside its source, if that is trusted.

    Outside the project, whoever could forge it could edit the source too. A virtualenv inside the project
    is open to the agent, so there it must be older than the session.
    """
    cache, project = sys.pycache_prefix, os.environ.get("JUMAR_CHECKED_FOLDER")
    if not cache or not project or not path.startswith(cache):
        return None
    directory, name = os.path.split(path[len(cache) :])
    copy, inside = os.path.join(directory, "__pycache__", name), os.path.join(project, "")
    for library, real_prefix in _LIBRARIES:
        if directory.startswith(library):
            if real_prefix.startswith(inside):
                is_package = "/site-packages" in directory[len(library) :]
                return copy if is_package and _predates_session(copy) else None
            return None if copy.startswith(inside) else copy
    return None


def _predates_session(path: str) -> bool:
    """Compare by ctime, the one timestamp that no program can set."""
    try:
        if os.lstat(path).st_ctime_ns >= int(os.environ["JUMAR_SESSION_START"]):
            return False
        with open(path, "rb", buffering=0) as file:
            return file.read(8)[4:] != _UNCHECKED
    except (OSError, KeyError, ValueError):
        return False


def reuse_installed() -> None:
    if not sys.pycache_prefix:
        return
    read = SourceFileLoader.get_data

    def get_data(self: SourceFileLoader, path: str) -> bytes:
        try:
            return read(self, path)
        except FileNotFoundError:
            copy = installed_copy(str(path))
            if copy is None:
                raise
        return read(self, copy)

    SourceFileLoader.get_data = get_data  # type: ignore[method-assign,assignment]
