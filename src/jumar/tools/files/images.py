"""Images that every provider accepts. One that is refused would fail each later request too."""

import base64
import io
import re
import struct
import threading
import warnings
import zlib

from jumar.core.types.messages import Image
from jumar.util.errors import ToolError

MAX_FILE_BYTES = 50 * 1024 * 1024
_MAX_SENT_BYTES = 3_750_000  # 5 MB as base64
_MAX_SIDE = 8_000
_SHRUNK_SIDE = 2_000
_MAX_PIXELS = 80_000_000
_ONE_AT_A_TIME = threading.Lock()  # decoding takes much memory, and warning filters are the process's
_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"(?s)GIF8[79]a.{0,7}[\x00-\x08\x80-\xff]",
    "webp": rb"(?s)RIFF....WEBP",
}


def image_kind(head: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, head)), None)


def prepare_image(data: bytes, kind: str, name: str) -> tuple[Image, str]:
    """The image as it can be sent, and a line about it."""
    corrupt = ToolError(f"{name} is a corrupt or incomplete {kind.upper()} image, so it cannot be shown.")
    try:
        data = _without_damaged_extras(data) if kind == "png" else data
        width, height = {"png": _png, "jpeg": _jpeg, "gif": _gif, "webp": _webp}[kind](data)
    except (ValueError, struct.error):
        raise corrupt from None
    if not width or not height:
        raise corrupt
    about = f"{name}: {kind.upper()} image, {width}x{height}"
    try:
        with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
            smaller = _with_pillow(data) if width * height <= _MAX_PIXELS else None
    except ImportError:
        smaller = None
    except Exception:  # its decoders raise whatever damaged data leads them to
        raise corrupt from None
    if smaller:
        data, kind, (width, height) = smaller
        about += f", shown at {width}x{height}"
    if len(data) > _MAX_SENT_BYTES or max(width, height) > _MAX_SIDE:
        raise ToolError(
            f"{about}, {len(data):,} bytes, is too large to show. "
            f"Make a copy under {_SHRUNK_SIDE} pixels a side and 3 MB, and read that."
        )
    return Image(f"image/{kind}", base64.b64encode(data).decode()), f"{about}."


def _with_pillow(data: bytes) -> tuple[bytes, str, tuple[int, int]] | None:
    """Decode it all, which proves it sound, and shrink it if it is large."""
    from PIL import Image as Pillow
    from PIL import ImageOps

    with Pillow.open(io.BytesIO(data)) as original:
        original.load()
        if len(data) <= _MAX_SENT_BYTES and max(original.size) <= _SHRUNK_SIDE:
            return None
        original.thumbnail((_SHRUNK_SIDE, _SHRUNK_SIDE))
        small = ImageOps.exif_transpose(original).convert("RGBA")
    flat = Pillow.new("RGB", small.size, "white")
    flat.paste(small, mask=small)
    for kind in ("png", "jpeg"):
        output = io.BytesIO()
        flat.save(output, kind)
        if output.tell() <= _MAX_SENT_BYTES:
            break
    return output.getvalue(), kind, flat.size


def _without_damaged_extras(png: bytes) -> bytes:
    """Viewers skip an optional chunk whose checksum is wrong, but a provider's decoder may refuse it."""
    position, name, kept = 8, b"", [png[:8]]
    while name != b"IEND":
        length, name = struct.unpack_from(">I4s", png, position)
        end = position + 8 + length
        if struct.unpack_from(">I", png, end)[0] == zlib.crc32(png[position + 4 : end]):
            kept.append(png[position : end + 4])
        elif not name[:1].islower():
            raise ValueError
        position = end + 4
    if not any(chunk[4:8] == b"IDAT" for chunk in kept):
        raise ValueError
    return b"".join(kept)


# Each of these returns the width and height, and raises if the file's structure is broken.


def _png(data: bytes) -> tuple[int, int]:
    if data[12:16] != b"IHDR":
        raise ValueError
    return struct.unpack_from(">II", data, 16)


def _jpeg(data: bytes) -> tuple[int, int]:
    position = 2
    while True:
        lead, marker, length = struct.unpack_from(">BBH", data, position)
        if lead != 0xFF:
            raise ValueError
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):  # a frame header
            data.index(b"\xff\xd9", data.index(b"\xff\xda", position))  # a scan, then the end marker
            height, width = struct.unpack_from(">HH", data, position + 5)
            return width, height
        position += 1 if marker == 0xFF else 2 + length


def _gif(data: bytes) -> tuple[int, int]:
    if not data.rstrip(b"\0\r\n").endswith(b"\0;"):
        raise ValueError
    return struct.unpack_from("<HH", data, 6)


def _webp(data: bytes) -> tuple[int, int]:
    size, chunk = struct.unpack_from("<I4x4s", data, 4)
    if size + 8 > len(data):
        raise ValueError
    if chunk == b"VP8X":
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    if chunk == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if chunk != b"VP8 ":
        raise ValueError
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF
