"""The part of `jumar doctor` that tests the state directory and its databases, within a few seconds."""

import contextlib
import errno
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from jumar.checkpoints.files import database
from jumar.checkpoints.stores import JournalRepository
from jumar.config.project_records import project_key
from jumar.storage.prune.automatic import LOG_NAME
from jumar.util.disk_usage import disk_usage, format_size

Finding = tuple[Literal["ok", "note", "fault"], str]
_SECONDS_FOR_STORES = 2.0
_SECONDS_PER_SIZE = 0.5
_MAX_FULL_CHECK_BYTES = 128 << 20
_SAMPLED_ROWS = 200
_SAMPLED_BYTES = 64 << 20
_LOW_SPACE_BYTES = 256 << 20
_WRITTEN_DIRS = ("sessions", "snapshots", "projects", "memory", "caches", "service")
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FREE_SPACE = "Free some space, for example with `jumar prune`, or point JUMAR_HOME at another disk."
_MAKE_WRITABLE = "Make it writable, or point JUMAR_HOME at a writable directory."


def check_state(state: Path, root: Path) -> list[Finding]:
    """Test what a session in `root` would write and read. No data is changed."""
    if problem := _write_problem(state):
        return [("fault", problem)]
    directories = [state / name for name in _WRITTEN_DIRS if os.path.lexists(state / name)]
    findings: list[Finding] = [("fault", text) for text in map(_write_problem, directories) if text]
    if not findings:
        findings += _check_databases(state, root)
    is_healthy = all(level != "fault" for level, _ in findings)
    if is_healthy:
        JournalRepository(state).sessions(str(root), lambda text: findings.append(("note", text)))
    free = shutil.disk_usage(state).free
    if free < _LOW_SPACE_BYTES:
        findings.append(("note", f"The disk has only {format_size(free)} free. {_FREE_SPACE}"))
    if last_line := _last_prune(state):
        findings.append(("ok", f"The last automatic prune said: {last_line}"))
    return [("ok" if is_healthy else "note", _describe_size(state)), *findings]


def _write_problem(directory: Path) -> str:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(os.urandom(64 << 10))
    except OSError as error:
        fix = _FREE_SPACE if error.errno in _NO_SPACE else _MAKE_WRITABLE
        return f"{directory} cannot be written: {error.strerror}. {fix}"
    return ""


def _check_databases(state: Path, root: Path) -> Iterator[Finding]:
    set_aside = "Restore it from a backup, or move it away and lose"
    for name, loss in (("sessions.db", "the sessions in it"), ("service/runs.db", "the service's runs")):
        if problem := _database_problem(state / name, f"{set_aside} {loss}."):
            yield "fault", problem
    fix = "Delete that file, which gives up undo for that project's earlier sessions."
    own = state / "snapshots" / f"{project_key(root)}.db"
    if problem := _database_problem(own, fix, database.VERSION):
        yield "fault", problem
    others = [path for path in database.store_sizes(own.parent) if path != own]
    deadline = time.monotonic() + _SECONDS_FOR_STORES
    while others and time.monotonic() < deadline:
        if problem := _database_problem(others.pop(), fix, database.VERSION):
            yield "fault", problem
    if others:
        yield "note", f"The snapshots of {len(others)} other projects were not tested. Run doctor in each."


def _database_problem(path: Path, fix: str, newest_version: int = 1) -> str:
    if not os.path.lexists(path):
        return ""
    for file in (path, Path(f"{path}-wal"), Path(f"{path}-shm")):
        if file.exists() and not os.access(file, os.R_OK | os.W_OK, effective_ids=True):
            return f"{file} cannot be written. Correct its owner and permissions."
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as db:
            if db.execute("PRAGMA user_version").fetchone()[0] > newest_version:
                return f"{path} was written by a newer jumar. Upgrade jumar."
            size = path.stat().st_size
            if size > _MAX_FULL_CHECK_BYTES:
                _read_sample(db, size)
            elif db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                return f"{path} is damaged. {fix}"
    except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return f"Another program keeps {path} locked. Close it."
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return f"{path} cannot be used ({error}). {_FREE_SPACE}"
        return f"{path} is damaged ({error}). {fix}"
    return ""


def _read_sample(db: sqlite3.Connection, size: int) -> None:
    """Read rows from all over each table. Raises `sqlite3.Error` if any is damaged."""
    for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        table = '"{}"'.format(name.replace('"', '""'))
        last = db.execute(f"SELECT max(rowid) FROM {table}").fetchone()[0] or 0
        step = max(last // _SAMPLED_ROWS, size // _SAMPLED_BYTES) + 1
        for row in range(last, 0, -step):
            db.execute(f"SELECT * FROM {table} WHERE rowid >= ? LIMIT 1", [row]).fetchall()


def _describe_size(state: Path) -> str:
    paths = {name: [state / name] for name in ("sessions", "snapshots", "caches", "models")}
    paths["sessions"] += state.glob("sessions.db*")
    listed = [path for group in paths.values() for path in group]
    paths["other"] = [path for path in state.iterdir() if path not in listed]
    parts = []
    total = 0
    about = ""
    for name, group in paths.items():
        deadline = time.monotonic() + _SECONDS_PER_SIZE
        size = disk_usage(*group, deadline=deadline)
        total += size
        at_least = "at least " if time.monotonic() > deadline else ""
        about = about or at_least
        if size:
            parts.append(f"{name} {at_least}{format_size(size)}")
    details = f" ({', '.join(parts)})" if parts else ""
    return f"{state} takes {about}{format_size(total)}{details}. `jumar prune` deletes old sessions."


def _last_prune(state: Path) -> str:
    try:
        return (state / LOG_NAME).read_text(errors="replace").strip().rpartition("\n")[2]
    except OSError:
        return ""
