"""Reading an export, which may have been through an editor or a mail program."""

import functools
from collections.abc import Iterable
from typing import BinaryIO

from jumar.checkpoints.stores.records import Header, decode_events, decode_header
from jumar.core.events import Event
from jumar.util.encoding import decode
from jumar.util.errors import JournalError, UsageError

LIMIT = 1 << 30
_CHUNK = 1 << 16
_SOURCE = "The file to import"


def read_export(data: Iterable[bytes] | BinaryIO) -> tuple[Header, list[Event], list[bytes]]:
    chunks = iter(functools.partial(data.read, _CHUNK), b"") if hasattr(data, "read") else data
    whole = bytearray()
    try:
        for chunk in chunks:
            before = len(whole)
            whole += chunk
            if before < _CHUNK <= len(whole):
                _split(bytes(whole[:_CHUNK]))  # refuses some other large file at once
            if len(whole) > LIMIT:
                raise UsageError(f"{_SOURCE} is larger than {LIMIT >> 20} MiB, the limit of an import.")
        header, records = _split(bytes(whole))
        return header, decode_events(records, _SOURCE), records
    except JournalError as error:
        raise UsageError(f"{error} Nothing was imported.") from None


def _split(data: bytes) -> tuple[Header, list[bytes]]:
    lines = [record for line in decode(data).encode().split(b"\n") if (record := line.strip())]
    if not lines:
        raise JournalError(f"{_SOURCE} is empty, so it is not a jumar journal. `jumar export` writes one.")
    return decode_header(lines[0], _SOURCE), lines[1:]
