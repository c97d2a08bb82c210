"""Answers that are slow to get, kept on disk. Losing one costs only the time to get it again."""

import contextlib
import hashlib
import time
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from jumar.util.errors import JumarError
from jumar.util.files import write_whole

T = TypeVar("T")
_VERSION = 1  # part of the file's name, so that each version of jumar has files of its own


class Remembered(Generic[T]):
    def __init__(self, cache: Path, kind: type[T], *question: object) -> None:
        name = hashlib.sha256(ascii(question).encode()).hexdigest()[:24]
        self._file = cache / f"catalogue-{_VERSION}" / f"{name}.json"
        self._kind = kind

    def read(self, *, seconds: float = float("inf")) -> T | None:
        with contextlib.suppress(OSError, ValueError, msgspec.MsgspecError):
            if self._file.is_file() and time.time() - self._file.stat().st_mtime < seconds:
                return msgspec.json.decode(self._file.read_bytes(), type=self._kind)
        return None

    def write(self, answer: T) -> T:
        with contextlib.suppress(OSError, JumarError):
            for folder in reversed(self._file.parents[:3]):  # the last may be the state folder
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_whole(self._file.parent.resolve() / self._file.name, msgspec.json.encode(answer))
        return answer
