"""Streams a reply as the events of Anthropic's Messages API, whatever the provider is."""

import json
from collections.abc import Callable

from jumar.frontends.stream.json_lines import Frame


class PartialMessage:
    """A reply that is still being written, which sends an event for each change."""

    def __init__(self, send: Callable[[Frame], None], message: Frame) -> None:
        self.id: str = message["id"]
        self._send = send
        self._index = -1
        self._open = ""
        """The kind of the block that is being written."""
        self._kinds: set[str] = set()
        send({"type": "message_start", "message": message})

    def write(self, kind: str, text: str) -> None:
        """Appends to a block of the kind `text` or `thinking`."""
        if self._open != kind:
            self._start({"type": kind, kind: ""})
        self._delta({"type": f"{kind}_delta", kind: text})

    def complete(self, blocks: list[Frame]) -> None:
        """Adds what did not come in pieces: the calls, and all of a reply that was not streamed."""
        streamed = set(self._kinds)
        for block in blocks:
            kind = block["type"]
            if kind == "tool_use":
                self._start(block | {"input": {}})
                self._delta({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
            elif kind not in streamed:
                self.write(kind, block[kind])

    def end(self, stop_reason: str | None = None, usage: Frame | None = None) -> None:
        """Ends the message. Without a stop reason it was cut off, and the client should discard it."""
        self._stop()
        if stop_reason:
            delta = {"stop_reason": stop_reason, "stop_sequence": None}
            self._send({"type": "message_delta", "delta": delta, "usage": usage})
        self._send({"type": "message_stop"})

    def _start(self, block: Frame) -> None:
        self._stop()
        self._index += 1
        self._open = block["type"]
        self._kinds.add(self._open)
        self._send({"type": "content_block_start", "index": self._index, "content_block": block})

    def _delta(self, delta: Frame) -> None:
        self._send({"type": "content_block_delta", "index": self._index, "delta": delta})

    def _stop(self) -> None:
        if self._open:
            self._open = ""
            self._send({"type": "content_block_stop", "index": self._index})
