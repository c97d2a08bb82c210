"""jumar loads most modules late, so a folder that commands can write must not be on its import path.

PYTHONPATH puts one there, even by an empty entry, and so does an editable install of the user's project.
"""

import os
import sys
from collections.abc import Callable

_is_ours = False


def own() -> None:
    """For jumar's own processes. The import path of a program that embeds it is left alone."""
    global _is_ours
    _is_ours = True


def leave_out(is_writable: Callable[[str], bool]) -> None:
    """Call before any command runs. What jumar itself is installed in has to stay."""
    if not _is_ours:
        return
    places = {entry: os.path.realpath(entry) for entry in sys.path}
    pythons = tuple(os.path.join(os.path.realpath(one), "") for one in (sys.prefix, sys.base_prefix))
    # A dependency shows where the others are, if that is not beside jumar.
    homes = [os.path.join(sys.modules[name].__path__[0], "..") for name in ("jumar", "msgspec")]
    needed = set(map(os.path.realpath, homes))
    sys.path[:] = [
        entry
        for entry, place in places.items()
        if place.startswith(pythons) or place in needed or not is_writable(place)
    ]
