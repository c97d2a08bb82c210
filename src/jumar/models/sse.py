"""Splits streams into events. It works on bytes, so that characters such as U+2028 do not end a line."""

import codecs

from jumar.models.failures import RequestFailure

MAX_EVENT_BYTES = 32 << 20
MAX_REPLY_BYTES = 256 << 20


def require_size(size: int, limit: int, what: str) -> None:
    """Refuse a part of a stream that is over its limit. It is not retried, since it would come again."""
    if size > limit:
        cause = f"sent {what} of more than {limit >> 20} MiB, which is the limit"
        raise RequestFailure("protocol", cause, permanent=True)


class EventSplitter:
    """Splits a body of server-sent events, fed in any pieces, into each event's data."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data = bytearray()
        self._after_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        events = []
        # Unlike str.splitlines, this splits on only CR, LF and CRLF.
        for piece in chunk.splitlines(keepends=True):
            self._line += piece
            require_size(len(self._line) + len(self._data), MAX_EVENT_BYTES, "a stream event")
            if not piece.endswith((b"\n", b"\r")):
                break
            line = bytes(self._line).rstrip(b"\r\n").removeprefix(codecs.BOM_UTF8)
            self._line.clear()
            if line.startswith(b"data:"):
                self._data += line[5:].removeprefix(b" ") + b"\n"
            elif line.startswith(b"error:"):  # older llama.cpp servers
                self._data += b'{"error":%b}\n' % line[6:]
            elif not line and self._data:
                events.append(bytes(self._data[:-1]))
                self._data.clear()
        return events

    def finish(self) -> list[bytes]:
        """The last event, from a server that leaves out the final blank line."""
        self._after_return = False
        return self.feed(b"\n\n")


class LineSplitter:
    """Splits a body that has one JSON value on each line."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        self._rest += chunk
        require_size(len(self._rest), MAX_EVENT_BYTES, "a stream event")
        if b"\n" not in chunk:
            return []
        *lines, self._rest = self._rest.split(b"\n")
        return [bytes(line) for line in lines]

    def finish(self) -> list[bytes]:
        return self.feed(b"\n")
