"""A disk cache for lookups that are slow. Losing an entry costs only the time to repeat the lookup."""

import contextlib
import hashlib
import time
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from jumar.util.errors import JumarError
from jumar.util.files import write_atomic

T = TypeVar("T")
_VERSION = 1  # part of the path, so that versions of jumar with different formats do not share files


class CacheEntry(Generic[T]):
    """One cached value of type `kind`, identified by `key`. Read and write errors are ignored."""

    def __init__(self, cache: Path, kind: type[T], *key: object) -> None:
        name = hashlib.sha256(ascii(key).encode()).hexdigest()[:24]
        self._file = cache / f"catalogue-{_VERSION}" / f"{name}.json"
        self._kind = kind

    def read(self, *, max_age: float = float("inf")) -> T | None:
        with contextlib.suppress(OSError, ValueError, msgspec.MsgspecError):
            if self._file.is_file() and time.time() - self._file.stat().st_mtime < max_age:
                return msgspec.json.decode(self._file.read_bytes(), type=self._kind)
        return None

    def write(self, value: T) -> T:
        with contextlib.suppress(OSError, JumarError):
            for directory in reversed(self._file.parents[:3]):  # the last may be the state directory
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomic(self._file.parent.resolve() / self._file.name, msgspec.json.encode(value))
        return value
