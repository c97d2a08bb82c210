"""Turns the body of an HTTP response into text."""

import codecs
import contextlib
import math
import re

from jumar.tools.web.html_text import html_to_text
from jumar.util.encoding import BYTE_ORDER_MARKS, decode
from jumar.util.text import replace_surrogates

_BINARY = r"(image|audio|video|font)/.*|application/(pdf|zip|gzip|x-gzip|x-tar|wasm)"
_DECLARED = rb"""(?i)<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?\s*([\w-]+)"""
_HEAD_SIZE = 4096
# On the web these labels stand for a larger character set.
_SUPERSETS = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
}
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")


def is_binary_type(kind: str) -> bool:
    """Other types are judged by their bytes: servers send source files under all sorts of them."""
    return bool(re.fullmatch(_BINARY, kind)) and not kind.endswith("+xml")


def body_to_text(
    data: bytes, kind: str, charset: str | None, url: str, deadline: float = math.inf
) -> str | None:
    """Decode a body of the media type `kind`, and convert it if it is HTML. Returns None if it is binary."""
    html = kind in ("text/html", "application/xhtml+xml")
    html = html or (not kind and bool(re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)", data)))
    text = _decode_body(data, charset, markup=html or kind.endswith("xml"))
    if not html:
        head = text[:_HEAD_SIZE]
        controls = len(re.findall(r"[\x01-\x07\x0e-\x1a\x1c-\x1f]", head))
        return None if "\0" in head or controls * 20 > len(head) else text
    return html_to_text(text, url, deadline)


def _decode_body(data: bytes, charset: str | None, *, markup: bool) -> str:
    """Use the byte-order mark, else the header's charset, else the page's own declaration, else a guess."""
    if data.startswith(tuple(mark for mark, _ in BYTE_ORDER_MARKS)):
        return decode(data)
    labels = [charset] if charset else []
    declared = re.search(_DECLARED, data[:_HEAD_SIZE])
    if markup and declared:
        # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        labels.append(re.sub("(?i)utf-?16.*", "utf-8", declared[1].decode()))
    for label in labels:
        with contextlib.suppress(LookupError, ValueError):
            name = codecs.lookup(label).name
            if name not in _NOT_CHARSETS:
                return decode(replace_surrogates(data.decode(_SUPERSETS.get(name, name), "replace")).encode())
    return decode(data)
