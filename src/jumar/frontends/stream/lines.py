"""JSON lines on stdin and stdout. Threads do the waiting, so a slow client never stalls the session."""

import asyncio
import codecs
import contextlib
import json
import os
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

from jumar.models.json_parsing import load_value
from jumar.util.errors import UsageError

Frame = dict[str, Any]
Send = Callable[[Frame], None]

LONGEST_INPUT = 32 << 20
_SPARE_ABOVE = 1_000_000
"""By default the SDK gives up at a line of 1 MiB."""
_SPARE = ("tool_use_result", "diff")


class Writer:
    def __init__(self, descriptor: int, on_broken: Callable[[], object]) -> None:
        self._descriptor, self._on_broken = descriptor, on_broken
        self._loop = asyncio.get_running_loop()
        self._waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._written = asyncio.Event()
        threading.Thread(target=self._write, daemon=True).start()

    def send(self, frame: Frame) -> None:
        line = _encode(frame)
        if len(line) > _SPARE_ABOVE and (spare := [name for name in _SPARE if frame.get(name)]):
            line = _encode(frame | dict.fromkeys(spare) | {"left_out": spare})
        self._waiting.put(line)

    async def aclose(self) -> None:
        self._waiting.put(None)
        await self._written.wait()

    def _write(self) -> None:
        try:
            with open(self._descriptor, "wb", closefd=False) as stream:
                for line in iter(self._waiting.get, None):
                    stream.write(line)
                    stream.flush()
        except OSError:
            _tell(self._loop, self._on_broken)
        _tell(self._loop, self._written.set)


def read_frames(descriptor: int, take: Callable[[Frame | UsageError | None], None]) -> None:
    """`take` is called in the event loop, with each frame or its fault, and with None at the end."""
    loop = asyncio.get_running_loop()

    def read() -> None:
        try:
            for number, line in enumerate(_lines(descriptor), 1):
                if line.strip():
                    _tell(loop, take, _decode(number, line))
        except UsageError as error:
            _tell(loop, take, error)
        except OSError as error:
            _tell(loop, take, UsageError(f"Standard input cannot be read: {error.strerror}."))
        finally:
            _tell(loop, take, None)

    threading.Thread(target=read, daemon=True).start()


def _lines(descriptor: int) -> Iterator[str]:
    chunk = os.read(descriptor, 1 << 16)
    wide = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16" if wide else "utf-8-sig")("replace")
    pieces: list[str] = []
    size = 0
    while chunk:
        *ends, rest = decoder.decode(chunk).split("\n")
        for end in ends:
            yield "".join([*pieces, end])
            pieces, size = [], 0
        pieces.append(rest)
        if (size := size + len(rest)) > LONGEST_INPUT:
            raise UsageError(f"A line of input is over {LONGEST_INPUT >> 20} MiB, so no more is read.")
        chunk = os.read(descriptor, 1 << 16)
    yield "".join([*pieces, decoder.decode(b"", final=True)])


def _decode(number: int, line: str) -> Frame | UsageError:
    try:
        frame = load_value(line.strip())
    except ValueError as error:
        return UsageError(f"Line {number} of the input is not JSON ({error}). Send one object on each line.")
    if isinstance(frame, dict) and isinstance(frame.get("type"), str):
        return frame
    return UsageError(f'Line {number} of the input is not an object with a "type".')


def _encode(frame: Frame) -> bytes:
    return json.dumps(frame, separators=(",", ":"), default=str).encode() + b"\n"


def _tell(loop: asyncio.AbstractEventLoop, function: Callable[..., object], *arguments: object) -> None:
    with contextlib.suppress(RuntimeError):  # the loop has ended
        loop.call_soon_threadsafe(function, *arguments)
