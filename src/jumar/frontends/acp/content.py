"""What the editor sends: a prompt's blocks, and its MCP servers."""

import base64
import json
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from acp import schema

from jumar.context.markdown import tagged
from jumar.core.types.messages import Image
from jumar.tools.files.images import MAX_FILE_BYTES, image_kind, prepare_image
from jumar.util.errors import UsageError
from jumar.util.text import replace_surrogates, shorten

Server = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio


def read_prompt(blocks: Sequence[object]) -> tuple[str, list[Image]]:
    """A mention stays in its place in the sentence, and what it holds follows the whole text."""
    text, attached, images = "", [], []
    after_text = False
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                text += "\n" * after_text + block.text
            case schema.ImageContentBlock():
                images.append(_image(block.data, block.uri or "The attachment"))
            case schema.ResourceContentBlock():
                text = _mention(text, block.uri)
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                text = _mention(text, resource.uri)
                attached.append(tagged("file", resource.text, path=_place(resource.uri)))
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as blob):
                images.append(_image(blob.blob, _place(blob.uri)))
            case _:
                raise UsageError("jumar takes text, images and files, but no audio.")
        after_text = isinstance(block, schema.TextContentBlock)
    text = "\n\n".join([text.strip(), *attached]).strip() or "See the attached image." * bool(images)
    if not text:
        raise UsageError("The prompt is empty. Say what you want done.")
    return replace_surrogates(text), images


def mcp_config(servers: Sequence[Server]) -> list[str]:
    """In the form of `.mcp.json`."""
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


def _mention(text: str, uri: str) -> str:
    return f"{text}{' ' * bool(text[-1:].strip())}@{_place(uri)}"


def _place(uri: str) -> str:
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def _image(encoded: str, name: str) -> Image:
    """Checked here, since a provider that refuses an image would refuse every later request too."""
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
