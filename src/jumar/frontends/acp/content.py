"""Builds ACP content blocks, and converts those of a prompt and the editor's MCP servers."""

import base64
import json
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from acp import schema

from jumar.context.markdown import wrap_in_tag
from jumar.core.types.messages import Image
from jumar.tools.files.images import MAX_FILE_BYTES, image_kind, prepare_image
from jumar.util.errors import UsageError
from jumar.util.text import replace_surrogates, shorten

EditorMcpServer = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio


def image_block(image: Image) -> schema.ImageContentBlock:
    return schema.ImageContentBlock(data=image.base64, mime_type=image.media_type)


def text_content(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=text))


def read_prompt(blocks: Sequence[object]) -> tuple[str, list[Image]]:
    """Return a prompt's text and images. Mentions stay in place, and their contents follow the text."""
    text, attached, images = "", [], []
    after_text = False
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                text += f"\n{block.text}" if after_text else block.text
            case schema.ImageContentBlock():
                images.append(_image(block.data, block.uri or "The attachment"))
            case schema.ResourceContentBlock():
                text = _append_mention(text, block.uri)
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                text = _append_mention(text, resource.uri)
                attached.append(wrap_in_tag("file", resource.text, path=_path_of(resource.uri)))
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as blob):
                images.append(_image(blob.blob, _path_of(blob.uri)))
            case _:
                raise UsageError("jumar takes text, images and files, but no audio.")
        after_text = isinstance(block, schema.TextContentBlock)
    text = "\n\n".join([text.strip(), *attached]).strip()
    if not text and not images:
        raise UsageError("The prompt is empty. Describe the task.")
    return replace_surrogates(text) or "See the attached image.", images


def mcp_config(servers: Sequence[EditorMcpServer]) -> list[str]:
    """Convert the editor's servers to the `.mcp.json` format."""
    entries: dict[str, dict[str, object]] = {}
    for server in servers:
        if isinstance(server, schema.McpServerStdio):
            variables = {variable.name: variable.value for variable in server.env}
            entries[server.name] = {"command": server.command, "args": server.args, "env": variables}
        elif isinstance(server, schema.AcpMcpServer):
            raise UsageError(f"The MCP server {server.name} would run over ACP. Give a command or a URL.")
        else:
            headers = {header.name: header.value for header in server.headers}
            entries[server.name] = {"type": server.type, "url": server.url, "headers": headers}
    return [json.dumps({"mcpServers": entries})] if entries else []


def _append_mention(text: str, uri: str) -> str:
    space = " " if text[-1:].strip() else ""
    return f"{text}{space}@{_path_of(uri)}"


def _path_of(uri: str) -> str:
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def _image(encoded: str, name: str) -> Image:
    """Validate an image now: a provider that rejects it would reject every later request too."""
    name = shorten(name, 200)
    if len(encoded) * 3 // 4 > MAX_FILE_BYTES:
        raise UsageError(f"{name} is over {MAX_FILE_BYTES >> 20} MiB. Attach a smaller image.")
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        raise UsageError(f"{name} is not valid base64.") from None
    if (kind := image_kind(data[:32])) is None:
        raise UsageError(f"{name} is neither text nor a PNG, JPEG, GIF or WebP image. Name its path instead.")
    return prepare_image(data, kind, name)[0]
