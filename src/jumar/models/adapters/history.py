"""Makes a conversation fit to send to one model, and encodes each message once."""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence

import msgspec
from msgspec import Struct, structs

from jumar.core.tokens import message_tokens
from jumar.core.types.messages import Image, Message, Part, Text, Thinking, ToolCall, ToolResult
from jumar.models.adapters.tool_calls import is_portable, made_id
from jumar.util.text import replace_surrogates

_CONVERSATIONS_KEPT = 16  # subagents and summaries share a model
_NO_VISION = "[An image is left out: this model cannot see images.]"
_REFUSED = "[An image is left out: the provider refused it.]"


class Encoded(Struct, frozen=True):
    """One request's messages. To spare copies, they and their ids grow with the next request."""

    messages: Sequence[bytes]
    tokens: int
    call_ids: Container[str]
    images: set[Image]


class _Conversation(Struct):
    sources: list[Message] = []
    messages: list[bytes] = []
    tokens: int = 0
    tools: dict[str, str] = {}
    """By the id that each call is sent with."""
    sent_ids: dict[str, str] = {}
    images: set[Image] = set()


class History:
    """What it makes of a message depends only on those before it, so each request extends the last."""

    def __init__(
        self, encode: Callable[[Message, Mapping[str, str]], bytes], origin: str, *, vision: bool
    ) -> None:
        self._encode = encode
        self._origin = origin
        self._vision = vision
        self._conversations: list[_Conversation] = []
        self._refused_images: set[Image] = set()
        self._refused_reasoning: set[int] = set()
        self.hid_images = False

    def encode(self, messages: Sequence[Message]) -> Encoded:
        known = self._extended_by(list(messages))
        for source in messages[len(known.sources) :]:
            message = self._fit(source, known)
            known.messages.append(self._encode(message, known.tools))
            known.sources.append(source)
            known.tokens += message_tokens(message)
        return Encoded(known.messages, known.tokens, known.tools, set(known.images))

    def forget(self) -> None:
        """Encode everything again."""
        self._conversations.clear()

    def refuse_images(self, images: set[Image]) -> None:
        self._refused_images |= images
        self.forget()

    def refuse_reasoning(self, messages: Sequence[Message]) -> bool:
        """Stop sending these messages' reasoning. False if none was being sent."""
        sent = {_mark(part) for message in messages for part in message.parts if self._replays(message, part)}
        self._refused_reasoning |= sent
        self.forget()
        return bool(sent)

    def _extended_by(self, messages: list[Message]) -> _Conversation:
        # Lists compare by identity first, so this costs little when the same objects come again.
        found = (one for one in reversed(self._conversations) if one.sources == messages[: len(one.sources)])
        known = next(found, None) or _Conversation()
        others = [one for one in self._conversations if one is not known]
        self._conversations = [*others, known][-_CONVERSATIONS_KEPT:]
        return known

    def _replays(self, message: Message, part: Part) -> bool:
        signed = isinstance(part, Thinking | ToolCall) and part.opaque is not None
        return signed and message.origin == self._origin and _mark(part) not in self._refused_reasoning

    def _fit(self, message: Message, known: _Conversation) -> Message:
        parts = list(self._fit_parts(message, known))
        if not parts or isinstance(parts[-1], Thinking):
            parts.append(Text("(no reply)" if message.role == "assistant" else "(empty message)"))
        return Message(message.role, tuple(parts))

    def _fit_parts(self, message: Message, known: _Conversation) -> Iterator[Part]:
        for part in message.parts:
            match part:
                case Text() if part.text.strip():
                    yield Text(replace_surrogates(part.text))
                case Thinking() if self._replays(message, part):
                    yield part
                case Image():
                    note = self._note_for(part, known)
                    yield Text(note) if note else part
                case ToolCall():
                    known.sent_ids[part.id] = _id_to_send(part.id, known.tools)
                    name = re.sub(r"[^A-Za-z0-9_-]", "_", part.name)[:64] or "unnamed"
                    known.tools[known.sent_ids[part.id]] = name
                    opaque = part.opaque if self._replays(message, part) else None
                    yield ToolCall(
                        known.sent_ids[part.id], name, replace_surrogates(part.arguments), opaque=opaque
                    )
                case ToolResult():
                    yield self._fit_result(part, known)

    def _fit_result(self, result: ToolResult, known: _Conversation) -> ToolResult:
        notes = [self._note_for(image, known) for image in result.images]
        images = tuple(image for image, note in zip(result.images, notes, strict=True) if not note)
        text = "\n".join(line for line in [replace_surrogates(result.text), *notes] if line.strip())
        return structs.replace(
            result,
            call_id=known.sent_ids.get(result.call_id, result.call_id),
            text=text or ("(image)" if images else "(no output)"),
            images=images,
        )

    def _note_for(self, image: Image, known: _Conversation) -> str:
        """What stands in for an image that cannot be sent, or nothing."""
        if not self._vision:
            self.hid_images = True
            return _NO_VISION
        if image in self._refused_images:
            return _REFUSED
        known.images.add(image)
        return ""


def _id_to_send(wanted: str, taken: Mapping[str, str]) -> str:
    chosen = wanted
    while chosen in taken or not is_portable(chosen):
        chosen = made_id(ascii((chosen, len(taken))).encode())
    return chosen


def _mark(part: Part) -> int:
    return hash(msgspec.json.encode(part))
