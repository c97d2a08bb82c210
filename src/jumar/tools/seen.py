"""What one agent has seen of each file, so that it cannot overwrite what it does not know."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from jumar.tools.paths import escaped

Knowledge = Literal["unread", "changed", "partial", "whole"]
Lines = tuple[int, int]
"""First and last, counted from 1."""


class _Record(msgspec.Struct, frozen=True):
    path: str
    digest: str
    whole: bool
    lines: tuple[Lines, ...] = ()
    total_lines: int = 0


class SeenFiles:
    """`note_read` and `note_write` return plain data, which the tools put in `details["seen"]`."""

    def __init__(self, records: Iterable[Mapping[str, Any]] = ()) -> None:
        self._records: dict[str, _Record] = {}
        self.restore(records)

    def restore(self, records: Iterable[Mapping[str, Any]]) -> None:
        """Forget everything, and know what these records say, oldest first."""
        self._records.clear()
        for record in records:
            self._add(msgspec.convert(record, _Record))

    def knowledge(self, path: Path, data: bytes) -> Knowledge:
        record = self._records.get(escaped(path))
        if record is None:
            return "unread"
        if record.digest != _digest(data):
            return "changed"
        return "whole" if record.whole else "partial"

    def first_unseen_line(self, path: Path) -> int:
        record = self._records.get(escaped(path))
        return record.lines[0][1] + 1 if record and record.lines and record.lines[0][0] == 1 else 1

    def note_read(self, path: Path, data: bytes, lines: Iterable[int], total_lines: int) -> dict[str, Any]:
        ranges = tuple((line, line) for line in lines)
        return self._add(_Record(escaped(path), _digest(data), False, ranges, total_lines))

    def note_write(self, path: Path, data: bytes, *, whole: bool) -> dict[str, Any]:
        return self._add(_Record(escaped(path), _digest(data), whole))

    def _add(self, new: _Record) -> dict[str, Any]:
        old = self._records.get(new.path)
        if old is None or old.digest != new.digest:
            old = new
        lines = _merged(old.lines + new.lines)
        total = max(old.total_lines, new.total_lines)
        whole = old.whole or new.whole or lines == ((1, total),)
        record = self._records[new.path] = _Record(new.path, new.digest, whole, lines, total)
        return {**msgspec.structs.asdict(record), "lines": [list(pair) for pair in lines]}


def _merged(ranges: Iterable[Lines]) -> tuple[Lines, ...]:
    merged: list[Lines] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return tuple(merged)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
