"""The check has a bytecode cache of its own, which starts empty. This spares it compiling all of Python."""

import os
import sys
from _frozen_importlib_external import SourceFileLoader  # importlib itself would have to be compiled


def reuse_installed() -> None:
    """Only from outside the project. Whoever could forge a cached module there could edit its source too."""
    cache, project = sys.pycache_prefix, os.environ.get("JUMAR_CHECKED_FOLDER")
    if not cache or not project:
        return
    inside = os.path.join(project, "")
    libraries = tuple(
        os.path.join(cache + prefix, "lib", "")
        for prefix in (sys.prefix, sys.base_prefix)
        if not os.path.join(os.path.realpath(prefix), "").startswith(inside)
    )
    read = SourceFileLoader.get_data

    def get_data(self: SourceFileLoader, path: str) -> bytes:
        try:
            return read(self, path)
        except FileNotFoundError:
            if not str(path).startswith(libraries) or str(path).startswith(cache + inside):
                raise
        folder, name = os.path.split(path[len(cache) :])
        return read(self, os.path.join(folder, "__pycache__", name))

    SourceFileLoader.get_data = get_data  # type: ignore[method-assign,assignment]
