"""Lets the sessions that share a directory find each other, in one process or several.

Each open session keeps an entry in `JUMAR_HOME/running`, locked for as long as it lives. It appends its
changes to the inbox of every other session there. Nobody waits for a lock, so a kill blocks no one.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from jumar.checkpoints.shared_changes import SharedChanges
from jumar.core.protocols.snapshots import Delta
from jumar.core.types.activity import Activity
from jumar.core.types.progress import Emit, WarningMessage, Working
from jumar.util.locks import lock, unlock
from jumar.util.text import join_truncated

COMMAND_SECONDS = 10.0
"""A command waits for another session's command, until that has run for this long."""
_EDIT_SECONDS = 1.0
_POLL_SECONDS = 0.02
_ENTRY_SLACK = 40  # room for the activity and its time, so that an entry never changes its length
_REMINDER = (
    "Another agent is working in this directory at the same time. Leave its changes alone, "
    "and read a file again before you rely on it."
)


class SessionEntry(Struct):
    """Where an open session works, and what it is doing. Paths are bytes, since they may not be UTF-8."""

    session: str
    directories: list[bytes]
    """The root comes first."""
    inbox: bytes
    activity: Activity = "idle"
    since: float = 0.0


class OtherSessions:
    """One session's link to the others in its directory. `directory` is the session's own, in `state`."""

    def __init__(self, state: Path, directory: Path, roots: Sequence[Path], emit: Emit) -> None:
        self._state, self._roots, self._emit = state, roots, emit
        self._inbox = directory / "others.jsonl"
        self._entry = SessionEntry(directory.name, list(map(os.fsencode, roots)), os.fsencode(self._inbox))
        self._entry_size = len(msgspec.json.encode(self._entry)) + _ENTRY_SLACK
        self._file = state / "running" / os.urandom(8).hex()
        self._fd: int | None = None
        self._unrelated = {self._file.name}
        self._inbox_offset = 0
        self._received: list[SharedChanges] = []
        self._known: set[str] = set()
        self._has_news = False
        self._changed_paths: set[str] = set()
        self._has_warned = False

    def join(self) -> None:
        """Become visible to the other sessions."""
        draft = self._file.with_name(f".{self._file.name}")
        with self._warning_on_error():
            self._inbox.touch(0o600)
            self._file.parent.mkdir(0o700, exist_ok=True)
            # An entry without a lock is a dead session's, so this gets its name last.
            self._fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            try:
                lock(self._fd)
                self._write_entry()
                draft.rename(self._file)
            finally:
                draft.unlink(missing_ok=True)

    def leave(self, *, keep_inbox: bool = False) -> None:
        if self._fd is not None:
            with contextlib.suppress(OSError):
                self._file.unlink()
                if not keep_inbox:
                    self._inbox.unlink()
            os.close(self._fd)
            self._fd = None

    def set_activity(self, activity: Activity) -> None:
        if activity != self._entry.activity:
            self._entry.activity, self._entry.since = activity, time.time()
            with self._warning_on_error():
                self._write_entry()

    def running_command(self) -> SessionEntry | None:
        """Return the other session whose command has been running the longest, if any is."""
        running = [entry for entry in self._open_sessions() if entry.activity == "command"]
        return min(running, key=lambda entry: entry.since, default=None)

    async def wait(self, *, for_commands: bool) -> bool:
        """Let the others finish a file tool's call, or a short command. Returns whether that took a wait."""
        limits = {"edit": _EDIT_SECONDS, "command": COMMAND_SECONDS if for_commands else 0.0}
        deadline = time.monotonic() + max(limits.values())
        has_waited = False
        while time.monotonic() < deadline:
            entries = self._open_sessions()
            if not any(0 <= time.time() - each.since < limits.get(each.activity, 0) for each in entries):
                break
            if for_commands and not has_waited:
                self._emit(Working("Waiting for another session in this directory"))
            has_waited = True
            await asyncio.sleep(_POLL_SECONDS)
        return has_waited

    def share(self, deltas: Sequence[Delta], since: float) -> None:
        """Tell the others that this session made these changes, after its snapshot at `since`."""
        for entry in self._open_sessions() if deltas else ():
            root = self._roots[0]
            absolute = [Delta.of(os.path.join(root, d.path), d.before, d.after) for d in deltas]
            line = msgspec.json.encode(SharedChanges(self._entry.session, since, time.time(), absolute))
            with self._warning_on_error(), contextlib.suppress(FileNotFoundError):  # it has just ended
                _append_line(entry.inbox, line)

    def receive(self) -> bool:
        """Read the changes that the others have shared. Returns whether any are new."""
        try:
            with open(self._inbox, "rb") as inbox:
                inbox.seek(self._inbox_offset)
                lines = inbox.read().rpartition(b"\n")[0]
        except OSError:
            return False
        self._inbox_offset += len(lines)
        count = len(self._received)
        for line in filter(None, lines.split(b"\n")):
            with contextlib.suppress(msgspec.DecodeError):
                self._accept(msgspec.json.decode(line, type=SharedChanges))
        return len(self._received) > count

    def take_received(self) -> list[SharedChanges]:
        """Return what was received since the last call, with paths as this session's snapshots name them."""
        received, self._received = self._received, []
        return received

    def take_reminder(self) -> str:
        """Return what the model has not yet been told about the others, if anything."""
        self._open_sessions()
        self.receive()
        sentences = [_REMINDER] if self._has_news else []
        if self._changed_paths:
            sentences.append(f"Another session changed: {join_truncated(sorted(self._changed_paths), 20)}.")
        self._has_news = False
        self._changed_paths.clear()
        return " ".join(sentences)

    def _accept(self, changes: SharedChanges) -> None:
        self._meet(changes.session)
        inside = [d for d in changes.deltas if any(map(Path(d.path).is_relative_to, self._roots))]
        prefix = os.path.join(self._roots[0], "")
        deltas = [Delta.of(d.path.removeprefix(prefix), d.before, d.after) for d in inside]
        self._received.append(msgspec.structs.replace(changes, deltas=deltas))
        self._changed_paths.update(delta.path for delta in deltas if not delta.is_directory)

    def _meet(self, session: str) -> None:
        if session not in self._known and self._fd is not None:
            self._known.add(session)
            self._has_news = True
            text = (
                f"Another session, {session[:8]}, is also working in this directory. "
                "They share the files, and each reports and undoes only its own changes."
            )
            self._emit(WarningMessage(text))

    def _open_sessions(self) -> list[SessionEntry]:
        entries = []
        for name, entry in self._read_entries():
            if entry.session != self._entry.session and self._overlaps(entry):
                self._meet(entry.session)
                entries.append(entry)
            else:
                self._unrelated.add(name)
        return entries

    def _read_entries(self) -> Iterator[tuple[str, SessionEntry]]:
        try:
            names = set(os.listdir(self._file.parent))
        except OSError:
            return
        for name in sorted(names - self._unrelated):
            if not name.startswith(".") and (entry := _read_live_entry(self._file.with_name(name))):
                yield name, entry

    def _overlaps(self, entry: SessionEntry) -> bool:
        """Whether one's root overlaps a directory of the other. A shared `--add-dir` is not enough."""
        ours, theirs = self._roots, [Path(os.fsdecode(name)) for name in entry.directories]
        if ours[0].is_relative_to(self._state) != theirs[0].is_relative_to(self._state):
            return False  # one works in a private copy, which the other's snapshots skip
        pairs = [(ours[0], each) for each in theirs] + [(theirs[0], each) for each in ours]
        return any(one.is_relative_to(other) or other.is_relative_to(one) for one, other in pairs)

    def _write_entry(self) -> None:
        if self._fd is not None:
            os.pwrite(self._fd, msgspec.json.encode(self._entry).ljust(self._entry_size), 0)

    @contextlib.contextmanager
    def _warning_on_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                text = (
                    f"Cannot write in {self._state}: {error.strerror}. "
                    "Another session in this directory may take this one's changes for its own."
                )
                self._emit(WarningMessage(text))


def _append_line(path: bytes, line: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_APPEND), "wb") as file:
        file.write(b"\n" + line + b"\n")  # the line before may have been cut short


def _read_live_entry(path: Path) -> SessionEntry | None:
    """Read an entry, or delete it if its session was killed."""
    with contextlib.suppress(OSError, msgspec.DecodeError), open(path, "rb") as file:
        if not lock(file, shared=True, wait=False):
            return msgspec.json.decode(file.read(), type=SessionEntry)
        unlock(file)
        path.unlink()
    return None
