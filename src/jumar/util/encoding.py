"""Decodes bytes as text, and detects the encoding of a file."""

import codecs
import contextlib
import re

from msgspec import Struct

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
GUESS_SAMPLE_BYTES = 65_536
_HEAD_BYTES = 8192
# With more candidates, such as cp1251 or cp949, short Western text is misread.
_CANDIDATES = ("utf-8", "utf-16-le", "utf-16-be", "cp1252", "gb18030", "cp932")
_DECLARATION = re.compile(
    rb"(?:[^\n]*\n)??[ \t\f]*#[^\n]*?coding[:=][ \t]*([-\w.]+)|<\?xml[^>\n]*encoding=[\"']([-\w.]+)"
)


class Encoding(Struct, frozen=True):
    name: str = "utf-8"
    bom: bytes = b""
    guessed: bool = False

    @property
    def lossless(self) -> str:
        """The error handler under which invalid input decodes to something that encodes back."""
        return "surrogatepass" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def decode(self, data: bytes, errors: str = "replace") -> str:
        return data[len(self.bom) :].decode(self.name, errors)


def decode(data: bytes) -> str:
    """Decode text in any encoding, without its byte-order mark and with LF line endings. Never fails."""
    return text_encoding(data).decode(data).replace("\r\n", "\n").replace("\r", "\n")


def text_encoding(data: bytes) -> Encoding:
    """Return the encoding that `decode` uses. Without a byte-order mark or valid UTF-8, it is a guess."""
    if encoding := _from_bom(data):
        return encoding
    if _is_mostly_utf8(data):
        return Encoding(guessed=not _is_valid(data, "utf-8"))
    return Encoding(_guess(data) or "utf-8", guessed=True)


def detect_encoding(data: bytes) -> Encoding | None:
    """Return the encoding of a file, given all or the start of it, or None if the file is binary."""
    if encoding := _from_bom(data):
        return encoding
    head = data[:_HEAD_BYTES]
    if head.startswith(b"%PDF-"):
        return None
    if head.count(0) * 50 <= len(head):  # a log or a script may contain an occasional NUL
        name = declared_encoding(head)
        if name and _is_valid(data, name):
            return Encoding(name)
        if _is_mostly_utf8(data):
            return Encoding()
    name = _guess(data)
    # chardet takes some binaries, such as .pyc files, for UTF-16.
    if not name or (b"\0" in head and re.search("[\x00-\x08]", head.decode(name, "replace"))):
        return None
    return Encoding(name, guessed=True)


def declared_encoding(data: bytes) -> str:
    """Return the encoding named by a coding comment or an XML declaration, if it is ASCII-compatible."""
    if match := _DECLARATION.match(data[:_HEAD_BYTES]):
        with contextlib.suppress(LookupError, ValueError):
            name = codecs.lookup((match[1] or match[2]).decode()).name
            text, raw = "#<\\u\n", b"#<\\u\n"
            if text.encode(name) == raw and raw.decode(name, "surrogateescape") == text:
                return name
    return ""


def _is_mostly_utf8(data: bytes) -> bool:
    """Whether data is UTF-8, allowing for a few stray bytes."""
    text = data.decode(errors="ignore")
    invalid = len(data) - len(text.encode())
    return not invalid or len(text) - len(text.encode("ascii", "ignore")) >= invalid


def _guess(data: bytes) -> str:
    """Return chardet's guess at the encoding, or "" if the data is binary."""
    import chardet

    if b"\0" not in data:  # many lines of ASCII code would drown the few that tell
        data = b"\n".join(line for line in data.split(b"\n") if not line.isascii())
    return chardet.detect(data, compat_names=False, include_encodings=_CANDIDATES)["encoding"] or ""


def _from_bom(data: bytes) -> Encoding | None:
    return next((Encoding(name, bom) for bom, name in BYTE_ORDER_MARKS if data.startswith(bom)), None)


def _is_valid(data: bytes, name: str) -> bool:
    """Whether data decodes, up to a cut-off last character. ISO-2022 raises even with `errors="replace"`."""
    try:
        codecs.getincrementaldecoder(name)().decode(data)
    except (ValueError, RuntimeError):
        return False
    return True
