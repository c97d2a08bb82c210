"""The check's own bytecode cache starts empty. This spares it compiling what is installed."""

import os
import sys
from _frozen_importlib_external import SourceFileLoader  # importlib itself would have to be compiled


def installed_copy(path: str) -> "str | None":
    """For a file missing from our cache: its twin beside the source, if that can be trusted.

    Outside the project, whoever could forge it could edit the source too. In a virtualenv inside the
    project it must be older than the session, by the one time stamp that cannot be set.
    """
    cache, project = sys.pycache_prefix, os.environ.get("JUMAR_CHECKED_FOLDER")
    if not cache or not project or not path.startswith(cache):
        return None
    folder, name = os.path.split(path[len(cache) :])
    twin, inside = os.path.join(folder, "__pycache__", name), os.path.join(project, "")
    for prefix, real_prefix in _PREFIXES:
        if not folder.startswith(prefix):
            continue
        if not real_prefix.startswith(inside):
            return None if folder.startswith(inside) or folder == project else twin
        if "/site-packages" in folder[len(prefix) :]:
            try:
                is_old = os.lstat(twin).st_ctime_ns < int(os.environ["JUMAR_SESSION_START"])
            except (OSError, KeyError, ValueError):
                return None
            return twin if is_old else None
    return None


_PREFIXES = [
    (os.path.join(prefix, folder), os.path.join(os.path.realpath(prefix), ""))
    for prefix in (sys.prefix, sys.base_prefix)
    for folder in ("lib", "local/lib")
]


def reuse_installed() -> None:
    if not sys.pycache_prefix:
        return
    read = SourceFileLoader.get_data

    def get_data(self: SourceFileLoader, path: str) -> bytes:
        try:
            return read(self, path)
        except FileNotFoundError:
            twin = installed_copy(str(path))
            if twin is None:
                raise
        return read(self, twin)

    SourceFileLoader.get_data = get_data  # type: ignore[method-assign,assignment]
