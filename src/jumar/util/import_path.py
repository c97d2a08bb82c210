"""Removes directories that sandboxed commands can write from `sys.path`.

jumar imports some modules late, so a command could otherwise plant one. PYTHONPATH can add such a
directory, even through an empty entry, and so can an editable install of the user's project.
"""

import os
import sys
from collections.abc import Callable

_enabled = False


def enable_protection() -> None:
    """Turn the protection on, in jumar's own processes. A program that embeds jumar keeps its path."""
    global _enabled
    _enabled = True


def remove_writable_entries(is_writable: Callable[[str], bool]) -> None:
    """Remove the writable entries, except where jumar is installed. Call before any command runs."""
    if not _enabled:
        return
    real_paths = {entry: os.path.realpath(entry) for entry in sys.path}
    prefixes = tuple(os.path.join(os.path.realpath(prefix), "") for prefix in (sys.prefix, sys.base_prefix))
    # msgspec locates the dependencies, in case they are not installed next to jumar.
    install_dirs = [os.path.join(sys.modules[name].__path__[0], "..") for name in ("jumar", "msgspec")]
    needed = set(map(os.path.realpath, install_dirs))
    sys.path[:] = [
        entry
        for entry, real in real_paths.items()
        if real.startswith(prefixes) or real in needed or not is_writable(real)
    ]
