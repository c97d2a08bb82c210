"""Reads an exported session, which an editor or a mail program may have re-encoded."""

import functools
from collections.abc import Iterable
from typing import BinaryIO

from jumar.checkpoints.stores.records import JournalHeader, decode_events, decode_header
from jumar.core.events import Event
from jumar.util.encoding import decode
from jumar.util.errors import JournalError, UsageError

LIMIT = 1 << 30
_CHUNK = 1 << 16
_SOURCE = "The file to import"


def read_export(data: Iterable[bytes] | BinaryIO) -> tuple[JournalHeader, list[Event], list[bytes]]:
    """Return the header, the events and their raw records. Raises `UsageError` for bad input."""
    chunks = iter(functools.partial(data.read, _CHUNK), b"") if hasattr(data, "read") else data
    whole = bytearray()
    try:
        for chunk in chunks:
            before = len(whole)
            whole += chunk
            if before < _CHUNK <= len(whole):
                _split(bytes(whole[:_CHUNK]))  # fails early on a large file that is no export
            if len(whole) > LIMIT:
                raise UsageError(f"{_SOURCE} is larger than {LIMIT >> 20} MiB, the limit of an import.")
        header, records = _split(bytes(whole))
        return header, decode_events(records, _SOURCE), records
    except JournalError as error:
        raise UsageError(f"{error} Nothing was imported.") from None


def _split(data: bytes) -> tuple[JournalHeader, list[bytes]]:
    lines = [line.strip() for line in decode(data).encode().split(b"\n") if line.strip()]
    if not lines:
        raise JournalError(f"{_SOURCE} is empty, so it is not a jumar journal. `jumar export` writes one.")
    return decode_header(lines[0], _SOURCE), lines[1:]
