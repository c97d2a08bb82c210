"""A small file beside each journal that says how far the journal once reached.

A journal that has lost its end looks like that of a killed session, and an empty one names no workspace.
The receipt tells which directory's work is missing.
"""

import contextlib
import os
from pathlib import Path

import msgspec

NAME = "receipt.json"


class Receipt(msgspec.Struct, frozen=True):
    """A journal's workspace, and the id and time of an event that it has held."""

    workspace: str
    events: int
    at: float


def write_receipt(directory: Path, receipt: Receipt) -> None:
    """Write it in place, which needs no free space. A session works without it, so errors are ignored."""
    with contextlib.suppress(OSError):
        fd = os.open(directory / NAME, os.O_WRONLY | os.O_CREAT, 0o600)
        with open(fd, "wb") as file:
            file.write(msgspec.json.encode(receipt))
            file.truncate()


def read_receipt(directory: Path) -> Receipt | None:
    try:
        return msgspec.json.decode((directory / NAME).read_bytes(), type=Receipt)
    except (OSError, msgspec.DecodeError):
        return None
