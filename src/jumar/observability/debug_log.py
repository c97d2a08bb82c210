"""`--debug`: a private log of events, retries and timings, with secrets removed. One JSON object a line."""

import contextlib
import json
import os
import platform
import stat
import sys
import time
import traceback
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from jumar.core.events import Event, ModelReplied, Notice
from jumar.core.log import EventLog
from jumar.core.types.progress import Progress, Retrying, TextDelta, ThinkingDelta, WarningMessage, Working
from jumar.core.version import __version__
from jumar.observability.redaction import Redaction
from jumar.util.errors import Flag, UsageError

FORMAT = 1
_MAX_CHARS = 2000


class DebugLog:
    """Appends each of a session's events to a file that only the user can read."""

    def __init__(self, path: Path, session_id: str, log: EventLog, redaction: Redaction) -> None:
        self._path = Path(os.path.abspath(path.expanduser()))
        self._session, self._log, self._redaction = session_id, log, redaction
        self._file = _open(self._path)
        self._began = time.monotonic()
        self._streaming = False
        self._step = ""
        self._write_error = ""
        versions = {"jumar": __version__, "python": platform.python_version(), "system": platform.platform()}
        self._write({"type": "debug_log", "format": FORMAT, **versions})
        log.emit(WarningMessage(f"The debug log is {self._path}"))
        log.listeners.append(self._on_event)

    def close(self) -> None:
        self._log.listeners.remove(self._on_event)
        if isinstance(error := sys.exception(), Exception):  # the session is closing because of it
            self._write({"type": "failure", "traceback": traceback.format_exception(error)})
        os.close(self._file)
        if self._write_error:
            for listener in self._log.listeners:  # not journalled: the disk may well be full
                listener(Notice(f"The debug log {self._path} is incomplete: {self._write_error}."))

    def _on_event(self, event: Event | Progress) -> None:
        match event:
            case TextDelta() | ThinkingDelta():
                if not self._streaming:
                    self._write({"type": "first_token"})
                self._streaming = True
            case Retrying():
                self._streaming = False
                self._write({"type": "retrying", **msgspec.structs.asdict(event)})
            case Working(label=label):
                if label != self._step:
                    self._write({"type": "working", "label": label})
                self._step = label
            case _:
                if isinstance(event, ModelReplied):
                    self._streaming = False
                self._step = ""
                fields = msgspec.to_builtins(event)
                fields.pop("at", None)
                if "tools" in fields:
                    fields["tools"] = [tool["name"] for tool in fields["tools"]]
                self._write(fields)

    def _write(self, fields: dict[str, Any]) -> None:
        line = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "elapsed": round(time.monotonic() - self._began, 3),
            "session": self._session,
            **self._redaction.data(fields, _MAX_CHARS),
        }
        data = json.dumps(line).encode() + b"\n"  # ASCII, so that it holds no terminal control codes
        try:
            while data:
                data = data[os.write(self._file, data) :]
        except OSError as error:
            self._write_error = error.strerror or str(error)


def _open(path: Path) -> int:
    # In a workspace, an agent could have left a link in the file's place. /dev/stderr is a link too.
    links = 0 if path.is_relative_to("/dev") else os.O_NOFOLLOW
    try:
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK | links, 0o600)
    except OSError as error:
        cause = "it is a link" if path.is_symlink() else error.strerror
        raise UsageError(
            f"The debug log {path} cannot be written: {cause}. See ", Flag("--debug-file"), "."
        ) from None
    if links and stat.S_ISREG(os.fstat(file).st_mode):
        with contextlib.suppress(PermissionError):  # someone else's file, which they chose to share
            os.fchmod(file, 0o600)
    return file
