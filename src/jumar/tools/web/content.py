"""From the bytes of a response to its text."""

import codecs
import contextlib
import re

from jumar.tools.web.html_text import html_to_text
from jumar.util.encoding import BYTE_ORDER_MARKS, decode
from jumar.util.text import replace_surrogates

_BINARY = r"(image|audio|video|font)/.*|application/(pdf|zip|gzip|x-gzip|x-tar|wasm)"
_DECLARED = rb"""(?i)<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?\s*([\w-]+)"""
_BEGINNING = 4096
# On the web these labels stand for a larger character set.
_WIDER = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
}
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")


def never_text(kind: str) -> bool:
    """Other types are judged by their bytes: servers send source files under all sorts of them."""
    return bool(re.fullmatch(_BINARY, kind)) and not kind.endswith("+xml")


def readable(data: bytes, kind: str, charset: str | None, url: str, *, cut: bool) -> str | None:
    """None if the data is binary."""
    html = kind in ("text/html", "application/xhtml+xml")
    html = html or (not kind and bool(re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)", data)))
    text = _decoded(data, charset, markup=html or kind.endswith("xml"), cut=cut)
    if not html:
        beginning = text[:_BEGINNING]
        controls = len(re.findall(r"[\x01-\x07\x0e-\x1a\x1c-\x1f]", beginning))
        return None if "\0" in beginning or controls * 20 > len(beginning) else text
    return html_to_text(text, url)


def _decoded(data: bytes, charset: str | None, *, markup: bool, cut: bool) -> str:
    """By the byte-order mark, else the header, else the page's own declaration, else as files are read."""
    if data.startswith(tuple(mark for mark, _ in BYTE_ORDER_MARKS)):
        return decode(data)
    labels = [charset] if charset else []
    if markup and (declared := re.search(_DECLARED, data[:_BEGINNING])):
        # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        labels.append(re.sub("(?i)utf-?16.*", "utf-8", declared[1].decode()))
    for label in labels:
        with contextlib.suppress(LookupError, ValueError):
            if (name := codecs.lookup(label).name) not in _NOT_CHARSETS:
                return decode(replace_surrogates(data.decode(_WIDER.get(name, name), "replace")).encode())
    # Half a character at the cut must not make the whole page count as cp1252.
    return decode(data[:-4] + data[-4:].rstrip(bytes(range(0x80, 0xC0)))[:-1] if cut else data)
