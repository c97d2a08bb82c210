"""Parses a client's `user` line into a prompt."""

import base64
import uuid

import msgspec
from msgspec import Struct

from jumar.core.types.messages import Image
from jumar.frontends.stream.json_lines import Frame
from jumar.tools.files.images import image_kind, prepare_image
from jumar.util.errors import ToolError, UsageError
from jumar.util.text import shorten

_EXAMPLE = '{"type": "user", "message": {"role": "user", "content": "Hello"}}'


class UserPrompt(Struct, frozen=True):
    """A prompt that waits to be run."""

    text: str = ""
    """Empty to resume the last turn."""
    images: tuple[Image, ...] = ()
    uuid: str = ""
    verbatim: bool = False
    error: str = ""
    """Why it cannot be run. It still gets a result, in order, since the client waits for one."""


class _BlockSource(Struct):
    type: str
    data: str = ""


class _ContentBlock(Struct):
    type: str
    text: str = ""
    source: _BlockSource | None = None


class _UserMessage(Struct):
    content: str | list[_ContentBlock]
    role: str = "user"


class _UserLine(Struct):
    message: _UserMessage
    client_composed: bool | None = None


def read_prompt(frame: Frame) -> UserPrompt:
    name = frame.get("uuid")
    if not name or not isinstance(name, str):
        name = str(uuid.uuid4())
    try:
        line = msgspec.convert(frame, _UserLine)
        if line.message.role != "user":
            raise UsageError(f'A message\'s role must be "user", not {shorten(line.message.role, 40)!r}.')
        content = line.message.content
        blocks = [_ContentBlock("text", content)] if isinstance(content, str) else content
        images = tuple(_image(block) for block in blocks if block.type == "image")
        text = "\n\n".join(_text(block) for block in blocks if block.type != "image").strip()
        if not text and not images:
            raise UsageError("The prompt is empty. Say what you want done.")
    except msgspec.ValidationError as error:
        return UserPrompt(uuid=name, error=f"A user message is malformed ({error}). Example: {_EXAMPLE}")
    except (UsageError, ToolError) as error:
        return UserPrompt(uuid=name, error=str(error))
    return UserPrompt(text or "(See the image.)", images, name, bool(line.client_composed))


def _text(block: _ContentBlock) -> str:
    if block.type == "text":
        return block.text
    if block.type == "document" and block.source and block.source.type == "text":
        return block.source.data
    raise UsageError(
        f"A prompt cannot hold this {shorten(block.type, 40)!r} block. "
        "Send text, images and documents of plain text."
    )


def _image(block: _ContentBlock) -> Image:
    if not block.source or block.source.type != "base64":
        raise UsageError('An image must come with its data, as a source of type "base64".')
    try:
        data = base64.b64decode(block.source.data)
    except ValueError:
        raise UsageError("An image's data is not base64.") from None
    if (kind := image_kind(data[:64])) is None:
        raise UsageError("An image must be a PNG, JPEG, GIF or WebP.")
    return prepare_image(data, kind, "The image")[0]
