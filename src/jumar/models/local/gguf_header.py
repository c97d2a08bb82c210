"""Reads a GGUF file's metadata. The `gguf` package's reader takes many seconds over a vocabulary."""

import mmap
import struct
from pathlib import Path
from typing import Any

from jumar.util.errors import UsageError

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_MAX_LENGTH = 2**25  # so that a damaged length cannot make it read the weights as one value


def read_metadata(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise UsageError(
                f"{path} is not a GGUF file. Name a GGUF file, or a safetensors checkpoint's directory."
            )
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                _, _, _, count = _unpack(data, "4sIQQ")
                return {_value(data, _STRING): _value(data, *_unpack(data, "I")) for _ in range(count)}
            except (struct.error, KeyError, OverflowError, RecursionError):
                raise UsageError(f"{path} is damaged or truncated. Delete it and get it again.") from None


def _unpack(data: mmap.mmap, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", data.read(struct.calcsize(f"<{layout}")))


def _length(data: mmap.mmap) -> int:
    length = int(_unpack(data, "Q")[0])
    if length > _MAX_LENGTH:
        raise OverflowError
    return length


def _value(data: mmap.mmap, kind: int) -> Any:
    if kind == _STRING:
        return _unpack(data, f"{_length(data)}s")[0].decode(errors="replace")
    if kind != _ARRAY:
        return _unpack(data, _NUMBERS[kind])[0]
    (kind,) = _unpack(data, "I")
    count = _length(data)
    if kind in _NUMBERS:
        return _unpack(data, f"{count}{_NUMBERS[kind]}")
    return [_value(data, kind) for _ in range(count)]
