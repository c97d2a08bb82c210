"""Reads and writes JSON lines. Threads do the waiting, so a slow client never stalls the session."""

import asyncio
import codecs
import contextlib
import json
import os
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

from jumar.models.json_parsing import load_strict_json
from jumar.util.errors import UsageError

Frame = dict[str, Any]
"""The JSON object on one line."""
Send = Callable[[Frame], None]

MAX_LINE_LENGTH = 32 << 20
_TRIM_ABOVE_BYTES = 1_000_000
"""A longer line loses its optional fields, since by default the SDK rejects a line of 1 MiB."""
_OPTIONAL_FIELDS = ("tool_use_result", "diff")


class FrameWriter:
    """Writes frames to a file descriptor from a background thread."""

    def __init__(self, descriptor: int, on_broken: Callable[[], object]) -> None:
        self._descriptor = descriptor
        self._on_broken = on_broken
        self._loop = asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._written = asyncio.Event()
        threading.Thread(target=self._write, daemon=True).start()

    def send(self, frame: Frame) -> None:
        line = _encode(frame)
        optional = [name for name in _OPTIONAL_FIELDS if frame.get(name)]
        if len(line) > _TRIM_ABOVE_BYTES and optional:
            line = _encode(frame | dict.fromkeys(optional) | {"left_out": optional})
        self._queue.put(line)

    async def aclose(self) -> None:
        self._queue.put(None)
        await self._written.wait()

    def _write(self) -> None:
        try:
            with open(self._descriptor, "wb", closefd=False) as stream:
                for line in iter(self._queue.get, None):
                    stream.write(line)
                    stream.flush()
        except OSError:
            _call_in_loop(self._loop, self._on_broken)
        _call_in_loop(self._loop, self._written.set)


def read_frames(descriptor: int, receive: Callable[[Frame | UsageError | None], None]) -> None:
    """Calls `receive` in the event loop with each frame or its error, and with None at the end."""
    loop = asyncio.get_running_loop()

    def read() -> None:
        try:
            for number, line in enumerate(_lines(descriptor), 1):
                if line.strip():
                    _call_in_loop(loop, receive, _decode(number, line))
        except UsageError as error:
            _call_in_loop(loop, receive, error)
        except OSError as error:
            _call_in_loop(loop, receive, UsageError(f"Standard input cannot be read: {error.strerror}."))
        finally:
            _call_in_loop(loop, receive, None)

    threading.Thread(target=read, daemon=True).start()


def _lines(descriptor: int) -> Iterator[str]:
    chunk = os.read(descriptor, 1 << 16)
    is_utf16 = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16" if is_utf16 else "utf-8-sig")("replace")
    pieces: list[str] = []
    size = 0
    while chunk:
        *ends, rest = decoder.decode(chunk).split("\n")
        for end in ends:
            yield "".join([*pieces, end])
            pieces, size = [], 0
        pieces.append(rest)
        size += len(rest)
        if size > MAX_LINE_LENGTH:
            raise UsageError(f"A line of input is over {MAX_LINE_LENGTH >> 20} MiB, so no more is read.")
        chunk = os.read(descriptor, 1 << 16)
    yield "".join([*pieces, decoder.decode(b"", final=True)])


def _decode(number: int, line: str) -> Frame | UsageError:
    try:
        frame = load_strict_json(line.strip())
    except ValueError as error:
        return UsageError(f"Line {number} of the input is not JSON ({error}). Send one object on each line.")
    if isinstance(frame, dict) and isinstance(frame.get("type"), str):
        return frame
    return UsageError(f'Line {number} of the input is not an object with a "type".')


def _encode(frame: Frame) -> bytes:
    return json.dumps(frame, separators=(",", ":"), default=str).encode() + b"\n"


def _call_in_loop(loop: asyncio.AbstractEventLoop, function: Callable[..., object], *args: object) -> None:
    with contextlib.suppress(RuntimeError):  # the loop has ended
        loop.call_soon_threadsafe(function, *args)
