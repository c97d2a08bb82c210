"""Turns an HTTP body into text, and HTML into Markdown, within limits that hold for a hostile page."""

import codecs
import contextlib
import math
import re
import time
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from markdownify import ATX, MarkdownConverter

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
MAX_URL_CHARS = 8_000
MAX_LINK_CHARS = 1_000_000
_MAX_DEPTH = 100  # markdownify recurses
_MAX_INDENTS = 8
_INDENTING = ("li", "dd", "blockquote")
_HIDDEN = {"script", "style", "template", "svg", "iframe", "select"}
_BLOCKS = "div title nav main header footer aside form summary details figure address fieldset"
_MARKDOWN = "a img br hr p pre code blockquote ul ol li dl dt dd table caption tr td th section article"
# The open tags that a start tag closes in a browser. Python's parser would nest them.
_CLOSES = {
    **dict.fromkeys(["p", "table", "pre", "div"], ("p",)),
    **dict.fromkeys(["dt", "dd"], ("p", "dt", "dd")),
    **dict.fromkeys(["td", "th"], ("p", "td", "th")),
    "tr": ("p", "td", "th", "tr"),
    "li": ("p", "li"),
    "a": ("a",),
}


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


def html_to_text(html: str, url: str, deadline: float = math.inf) -> str:
    """Raises `TimeoutError` at `deadline`, in `time.monotonic` seconds: some markup takes quadratic time."""
    # The parser fails on a character reference of thousands of digits, and on an unknown `<![...>`.
    html = re.sub(r"&#[0-9]{20,};?", "\ufffd", html.replace("\0", ""))
    html = re.sub(r"<(\?|!\[)", "<!x", html)
    soup = _Soup(f"<html>{html}</html>", deadline)
    converter = _Converter(url, deadline)
    text = converter.convert_soup(soup).replace("  \n", "\n").strip()
    if converter.link_chars > MAX_LINK_CHARS:
        text += "\n[The page has too many links: the later ones are shown without addresses.]"
    return text


class _Soup(BeautifulSoup):
    """A parse tree of bounded depth."""

    def __init__(self, html: str, deadline: float) -> None:
        self._deadline = deadline
        super().__init__(html, "html.parser")

    def handle_starttag(
        self, name: str, namespace: Any, nsprefix: Any, attrs: Any, *rest: Any, **options: Any
    ) -> Tag | None:
        self.endData()
        while self.tagStack[-1].name in _CLOSES.get(name, ()) or len(self.tagStack) > _MAX_DEPTH:
            self.popTag()
        while name in _INDENTING and self.open_tag_counter[name] >= _MAX_INDENTS:
            self.popTag()
        attrs.pop("colspan", None)  # it would multiply the output
        if not re.fullmatch("[0-9]{1,9}", attrs.get("start", "1")):
            del attrs["start"]
        return super().handle_starttag(name, namespace, nsprefix, attrs, *rest, **options)

    def handle_data(self, data: str) -> None:
        _check(self._deadline)
        super().handle_data(data)


class _Converter(MarkdownConverter):
    """Makes links absolute, and leaves out what only costs tokens: emphasis, escapes and image URLs."""

    def __init__(self, url: str, deadline: float) -> None:
        super().__init__(
            convert=["[document]", *_BLOCKS.split(), *_MARKDOWN.split(), *(f"h{n}" for n in range(1, 7))],
            heading_style=ATX,
            bullets="-",
            escape_asterisks=False,
            escape_underscores=False,
            table_infer_header=True,
            wrap=True,
            wrap_width=None,
        )
        self._base, self._deadline = url, deadline
        self.link_chars = 0
        for name in _BLOCKS.split():
            setattr(self, f"convert_{name}", self._convert_block)

    def process_tag(self, node: Tag, parent_tags: set[str] | None = None) -> str:
        _check(self._deadline)
        if node.name == "base":
            self._base = self._absolute(node) or self._base
        if node.name in _HIDDEN:
            return ""
        return str(super().process_tag(node, parent_tags))  # type: ignore[misc]  # missing from the stubs

    def convert_a(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        label = text.strip()
        if not label or "pre" in parent_tags or self.link_chars > MAX_LINK_CHARS:
            return text
        address = self._absolute(el)
        self.link_chars += len(address)
        return text.replace(label, f"[{label}]({address})", 1) if address else text

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        alt = " ".join(str(el.get("alt", "")).split())
        return f"[image: {alt}]" if alt else ""

    def convert_pre(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        code = text.strip("\n").rstrip()
        if not code or "pre" in parent_tags:
            return text
        classes = [*(el.code or el).get_attribute_list("class"), *el.get_attribute_list("class")]
        language = re.search(r"\blang(?:uage)?-([\w+#-]+)", " ".join(classes))
        fence = "`" * (max(map(len, re.findall("`{3,}", code)), default=2) + 1)
        return f"\n\n{fence}{language[1] if language else ''}\n{code}\n{fence}\n\n"

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Keep line breaks: some sites put code listings in a table."""
        return f" {text.strip()} |"

    def _convert_block(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        if "pre" in parent_tags:
            return text.removesuffix("\n") + "\n"
        return f" {text.strip()} " if "_inline" in parent_tags else f"\n{text.strip()}\n"

    def _absolute(self, el: Tag) -> str:
        """Return the element's `href` as a full URL, or "" for an anchor, a script or inline data."""
        href = str(el.get("href", "")).strip()
        with contextlib.suppress(ValueError):
            if href[:1] not in ("", "#"):
                address = urljoin(self._base, href).replace(" ", "%20")
                if address.startswith(("http:", "https:", "mailto:")) and len(address) <= MAX_URL_CHARS:
                    return address
        return ""


def _check(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError
