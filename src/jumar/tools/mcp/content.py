"""Converts an MCP server's content blocks to text and images for the model."""

import base64
import json
import mimetypes
from collections.abc import Sequence
from typing import Any

from jumar.core.protocols.tool import ToolContext, ToolOutput
from jumar.core.types.mcp import McpServerConfig
from jumar.core.types.messages import Image
from jumar.tools.files.images import image_kind, prepare_image
from jumar.util.errors import ToolError
from jumar.util.text import pluralize

Block = dict[str, Any]
_MAX_IMAGES = 8


def from_result(result: dict[str, Any], server: McpServerConfig, context: ToolContext) -> ToolOutput:
    blocks = list(result.get("content", ()))
    # By the protocol, a text block repeats the structured result.
    if "structuredContent" in result and not any(block.get("text") for block in blocks):
        blocks.append({"text": json.dumps(result["structuredContent"], ensure_ascii=False)})
    return from_blocks(blocks, server, context, is_error=bool(result.get("isError")))


def from_blocks(
    blocks: Sequence[Block], server: McpServerConfig, context: ToolContext, *, is_error: bool = False
) -> ToolOutput:
    images: list[Image] = []
    texts = []
    for block in blocks:
        text = text_of(block)
        texts.append(_binary(block, images, context) if text is None else text)
    return ToolOutput(server.mask("\n".join(texts), for_model=True), is_error, tuple(images))


def text_of(block: Block) -> str | None:
    """Return a block's text, or None if it is binary."""
    if block.get("type") == "resource_link":
        return f"Resource: {describe(block)}"
    resource = block.get("resource", {})
    if "text" in resource:
        return f"Resource {resource['uri']}:\n{resource['text']}"
    return block.get("text")


def describe(resource: Block) -> str:
    about = [resource.get(key) for key in ("name", "mimeType", "description")]
    address = resource.get("uri") or resource.get("uriTemplate")
    return f"{address} ({'; '.join(' '.join(text.split()) for text in about if text)})"


def _binary(block: Block, images: list[Image], context: ToolContext) -> str:
    """Add a binary block to `images`, or else save it where the model can reach it. Returns a note."""
    block = block.get("resource", block)
    kind = block.get("mimeType") or "unknown type"
    try:
        data = base64.b64decode(block.get("data") or block.get("blob") or "")
    except ValueError:
        return f"[Data of {kind} is left out, since it is not valid base64.]"
    reason = ""
    if picture := image_kind(data):
        try:
            if not context.model.vision:
                raise ToolError("This model cannot view images.")
            if len(images) == _MAX_IMAGES:
                raise ToolError(f"One result shows at most {_MAX_IMAGES} images.")
            image, line = prepare_image(data, picture, f"Image {len(images) + 1}")
        except ToolError as error:
            reason = f" {error}"
        else:
            images.append(image)
            return line
    path = context.outputs.new_path(f"mcp{mimetypes.guess_extension(kind) or '.bin'}")
    try:
        path.write_bytes(data)
    except OSError as error:
        return f"[Data of {kind} could not be saved: {error.strerror}.{reason}]"
    return f"[{pluralize(len(data), 'byte')} of {kind}, saved as {path}.{reason}]"
