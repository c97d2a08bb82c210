"""Stores each session as a human-readable file: sessions/ID/journal.jsonl."""

import codecs
import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec

from jumar.checkpoints.stores import base, records
from jumar.checkpoints.stores.base import JournalSummary, JournalWriter, Warn
from jumar.checkpoints.stores.records import JournalHeader, preview_event
from jumar.core.events import Event
from jumar.util.errors import JournalError

_BLOCK = 16 * 1024


class JsonStore:
    """The `JournalStore` that uses one JSON Lines file for each session."""

    def __init__(self, sessions: Path) -> None:
        self._sessions = sessions

    def path(self, id: str) -> Path:
        return self._sessions.joinpath(id, "journal.jsonl")

    def has(self, id: str) -> bool:
        return os.path.isfile(self.path(id))

    def ids(self) -> list[str]:
        try:
            return [name for name in os.listdir(self._sessions) if records.is_id(name) and self.has(name)]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise base.read_error(self._sessions, error.strerror) from None

    def create(self, header: JournalHeader, events: Sequence[Event], lines: Sequence[bytes], /) -> None:
        self._replace(header, lines, sync=False)

    def move(self, id: str, workspace: str) -> None:
        header, lines = self.load(id)
        self._replace(msgspec.structs.replace(header, workspace=workspace), lines, sync=True)

    def _replace(self, header: JournalHeader, lines: Sequence[bytes], *, sync: bool) -> None:
        path = self.path(header.session_id)
        draft = path.with_suffix(".new")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                file.writelines(record + b"\n" for record in (msgspec.json.encode(header), *lines))
            if sync:
                base.sync_path(draft)
            draft.rename(path)
        except OSError as error:
            with contextlib.suppress(OSError):
                draft.unlink()
            raise base.write_error(path, error.strerror) from None

    def writer(self, id: str) -> JournalWriter:
        with base.writing(self.path(id)):
            return _Appender(self.path(id))

    def load(self, id: str, after: int = 0) -> tuple[JournalHeader, list[bytes]]:
        with self._reading(id) as (header, file):
            # A reader that follows a session wants only the last events, so avoid reading the whole file.
            lines = _later_than(file, after) if after else file.read().split(b"\n")
        if lines and not preview_event(lines[-1]):
            lines.pop()  # what follows the last newline is empty, torn, or still being written
        return header, [record for record in map(bytes.strip, lines) if record]

    def describe(self, id: str) -> JournalSummary:
        with self._reading(id) as (header, file):
            return self._describe(id, header, file)

    def sessions(self, workspace: str | None, warn: Warn) -> list[JournalSummary]:
        summaries = []
        for id in self.ids():
            try:
                with self._reading(id) as (header, file):
                    if workspace in (None, header.workspace):
                        summaries.append(self._describe(id, header, file))
            except JournalError as error:
                warn(str(error))
        return summaries

    def delete(self, id: str) -> None:
        with base.writing(self.path(id)):
            self.path(id).unlink()

    @contextlib.contextmanager
    def _reading(self, id: str) -> Iterator[tuple[JournalHeader, BinaryIO]]:
        path = self.path(id)
        try:
            with open(path, "rb", buffering=_BLOCK) as file:
                header = records.decode_header(file.readline().removeprefix(codecs.BOM_UTF8), path)
                yield msgspec.structs.replace(header, session_id=id), file  # so a copy works too
        except OSError as error:
            raise base.read_error(path, error.strerror) from None

    def _describe(self, id: str, header: JournalHeader, file: BinaryIO) -> JournalSummary:
        start = file.tell()
        heading = ""
        for line in file:
            preview = preview_event(line) if b'"turn_started"' in line else None
            if preview and preview.type == "turn_started":
                heading = records.title(records.decode_events([line], file.name, preview.id - 1)) or ""
                break
        last = next(filter(None, map(preview_event, _backwards(file, start))), None)
        updated = last.at if last and last.at and records.is_time(last.at) else header.created
        count = last.id if last else 0
        summary = JournalSummary(id, "json", header.workspace, header.created, updated, heading, count)
        return summary.with_verdict(_backwards(file, start))


def _later_than(file: BinaryIO, after: int) -> list[bytes]:
    def is_later(line: bytes) -> bool:
        preview = preview_event(line)
        return not preview or preview.id > after

    return list(itertools.takewhile(is_later, _backwards(file, file.tell())))[::-1]


def _backwards(file: BinaryIO, start: int) -> Iterator[bytes]:
    """Yield the lines from the end back to `start`, beginning with what follows the last newline."""
    end = os.fstat(file.fileno()).st_size
    rest = b""
    while end > start:
        size = min(end - start, max(_BLOCK, len(rest)))
        end -= size
        rest, *lines = (os.pread(file.fileno(), size, end) + rest).split(b"\n")
        yield from reversed(lines)
    yield rest


class _Appender:
    """Appends to a journal file, first repairing a last line that a crash left incomplete."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = open(path, "r+b", buffering=0)  # noqa: SIM115
        self._parents_synced = False
        try:
            tail = next(_backwards(self._file, 0))
            self._size = os.fstat(self._file.fileno()).st_size
            self._torn = bool(tail)
            if tail and (preview_event(tail) or len(tail) == self._size):
                self._append(b"\n")  # a whole line, as an editor may leave it
            elif tail:
                self._size -= len(tail)
                self._append(b"")
        except BaseException:
            self._file.close()
            raise

    def write(self, event: Event, record: bytes, *, sync: bool) -> None:
        try:
            self._append(record + b"\n", sync=sync)
        except OSError as error:
            with contextlib.suppress(OSError):
                self._append(b"")
            raise base.write_error(self._path, error.strerror) from None

    def close(self) -> None:
        with self._file, base.writing(self._path):
            self._append(b"", sync=True)

    def _append(self, data: bytes, *, sync: bool = False) -> None:
        fd = self._file.fileno()
        done = 0
        if self._torn:
            os.ftruncate(fd, self._size)  # a later event must not join a torn line
        self._torn = True
        while done < len(data):
            done += os.pwrite(fd, data[done:], self._size + done)
        if sync:
            os.fsync(fd)
            if not self._parents_synced:
                # A new file survives a power cut only if its parent directories are synced too.
                for directory in self._path.parents[:2]:
                    with contextlib.suppress(OSError):  # some file systems cannot
                        base.sync_path(directory)
                self._parents_synced = True
        self._size += done
        self._torn = False
