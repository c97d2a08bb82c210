"""Speeds up the import of a front end."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Pauses the garbage collector, which would spend 5% of start-up scanning modules that never die."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
