"""Assembles tool calls from streamed fragments. An incomplete call is never repaired."""

import hashlib
import json
import re
from typing import Any

from msgspec import Struct

from jumar.core.types.messages import ToolCall
from jumar.models.json_parsing import load_strict_json
from jumar.util.text import replace_surrogates

CUT_OFF = (
    "This call was cut off before its arguments ended, so it did not run. "
    "Send less in one call: make a large change as several small ones."
)
_LAST_TOKEN = re.compile(r"[\w.+\\-]+")
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


class CallDraft(Struct):
    """A tool call as it is streamed, before its arguments are parsed."""

    id: str = ""
    name: str = ""
    pieces: list[str] = []
    index: int | None = None
    opaque: dict[str, Any] | None = None
    error: str | None = None

    def add(self, arguments: Any) -> None:
        """Add a fragment of the arguments. Some servers send an object in place of JSON text."""
        if arguments:
            self.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))

    def finish(self, call_id: str) -> ToolCall:
        arguments = {}
        error = self.error
        if error is None:
            try:
                arguments = parse_arguments(join_deltas(self.pieces))
            except ValueError as invalid:
                error = str(invalid)
        name = replace_surrogates(self.name.strip())
        return ToolCall(call_id, name, arguments, error, replace_surrogates(self.opaque))


class CallAssembler:
    """Sorts fragments into calls, for servers that reuse or omit indexes and ids, or interleave calls."""

    def __init__(self) -> None:
        self.calls: list[CallDraft] = []
        self._latest: dict[tuple[int | None, str], CallDraft] = {}
        """The latest call by index and id, either of which may be left out."""

    def add(self, index: int | None, call_id: str, name: str, arguments: Any) -> CallDraft:
        call = self._latest.get((index, call_id)) or self._latest.get((index, ""))
        if call is None or _begins_another(call, call_id, name, arguments):
            call = self._latest[index, ""] = self._latest[None, ""] = CallDraft(index=index)
            self.calls.append(call)
        if call_id and not call.id:
            call.id = call_id
            self._latest[call.index, call_id] = self._latest[None, call_id] = call
        if name != call.name:  # it may come in pieces, or whole with every fragment
            call.name += name
        call.add(arguments)
        return call


def _begins_another(call: CallDraft, call_id: str, name: str, arguments: Any) -> bool:
    """Whether a fragment starts a new call rather than continuing `call`."""
    if not (name and call.name):
        return False
    if call_id and call.id and call_id != call.id:
        return True
    if name != call.name:
        return bool(call.pieces) or call.index is None or bool(arguments)
    if not (call.pieces and call.pieces[-1].rstrip().endswith("}")) or (call_id and not arguments):
        return False
    if arguments and isinstance(arguments, str) and not arguments.lstrip().startswith(("{", '"{')):
        return False
    try:
        parse_arguments("".join(call.pieces))
    except ValueError:
        return False
    return True


def join_deltas(pieces: list[str]) -> str:
    """Join deltas, rejoining a surrogate pair that two of them split and replacing any lone half."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_arguments(text: str) -> dict[str, Any]:
    """Parse a call's arguments. Raises `ValueError` with a message for the model."""
    value: Any = text
    for _ in range(2):  # some servers encode twice
        if isinstance(value, str):
            value = _load(value) if value.strip() else None
    if value is not None and not isinstance(value, dict):
        raise ValueError("This call did not run: its arguments must be one JSON object.")
    return value or {}


def _load(text: str) -> Any:
    try:
        return load_strict_json(text)
    except json.JSONDecodeError as error:
        # The parser names the start of the value that it could not finish.
        unfinished = error.msg.startswith("Unterminated") or _LAST_TOKEN.fullmatch(text.rstrip(), error.pos)
        if error.pos >= len(text.rstrip()) or (unfinished and not error.msg.startswith("Extra")):
            raise ValueError(CUT_OFF) from None
        why = error.msg.removesuffix(" at")  # no position, so that a repeated error reads the same
    except ValueError as error:
        why = str(error)
    raise ValueError(f"This call did not run: its arguments are not valid JSON ({why}).")


def is_portable(call_id: str) -> bool:
    """Whether every provider accepts this call id."""
    return _PORTABLE_ID.fullmatch(call_id) is not None


def make_call_id(seed: bytes) -> str:
    """A call id of nine letters and digits, as the strictest chat templates demand."""
    return hashlib.sha256(seed).hexdigest()[:9]
