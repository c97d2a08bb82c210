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
_LONG_SAMPLE_BYTES = 200
_LEGACY_ENCODINGS = "cp1252 cp1251 koi8_r cp1253 cp1255 cp1256 cp874 gbk big5 cp932 euc_jp cp949"
_DECLARATION = re.compile(
    rb"(?:[^\n]*\n)??[ \t\f]*#[^\n]*?coding[:=][ \t]*([-\w.]+)|<\?xml[^>\n]*encoding=[\"']([-\w.]+)"
)
# Western accents and quotes stand alone between ASCII letters. Other scripts form runs.
_NON_LATIN_WORD = re.compile(rb"[\xa1-\xff]{4,}|(?:[\x81-\x9f].){2,}")


class Encoding(Struct, frozen=True):
    """The encoding of a text file."""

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
    try:
        text = (_from_bom(data) or Encoding()).decode(data, "strict")
    except UnicodeDecodeError:
        text = (_from_bom(data) or Encoding(_guess(data))).decode(data)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def detect_encoding(data: bytes) -> Encoding | None:
    """Return the encoding of a file, given all or the start of it, or None if the file is binary."""
    if encoding := _from_bom(data):
        return encoding
    head = data[:_HEAD_BYTES]
    if b"\0" in head:
        if name := _utf16_without_bom(head):
            return Encoding(name, guessed=True)
        # A log or a script may contain an occasional NUL.
        if head.count(0) * 50 > len(head) or _try_decode(head, "utf-8") is None:
            return None
    if head.startswith(b"%PDF-"):
        return None
    name = declared_encoding(head)
    if name and _try_decode(data, name) is not None:
        return Encoding(name)
    text = _try_decode(data, "utf-8")
    # A sample may end inside a character. If that is its only non-ASCII one, it is a legacy accent.
    if text is not None and text.isascii() == data.isascii():
        return Encoding()
    return Encoding(_guess(data), guessed=True)


def declared_encoding(data: bytes) -> str:
    """Return the encoding named by a coding comment or an XML declaration, if it is ASCII-compatible."""
    if match := _DECLARATION.match(data[:_HEAD_BYTES]):
        with contextlib.suppress(LookupError, ValueError):
            name = codecs.lookup((match[1] or match[2]).decode()).name
            probe = "#<\\u\n"
            if (
                probe.encode(name) == probe.encode()
                and probe.encode().decode(name, "surrogateescape") == probe
            ):
                return name
    return ""


def _guess(data: bytes) -> str:
    """Guess the encoding of data that is not valid UTF-8.

    charset-normalizer misreads most Western text, and the few words of another script that a source file
    has, so it is given only the non-ASCII words, and for a short sample only the likeliest encodings.
    """
    first = re.search(rb"[\x80-\xff]", data)
    start = first.start() if first else 0
    sample = b" ".join(re.findall(rb"(?:[\x80-\xff].?)+", data[start : start + GUESS_SAMPLE_BYTES]))
    as_utf8 = sample.decode(errors="replace")
    invalid = as_utf8.count("\ufffd")
    valid = len(re.findall("[^\x00-\x7f\ufffd]", as_utf8))
    in_words = sum(map(len, _NON_LATIN_WORD.findall(sample)))
    if valid <= 2 * invalid and in_words * 2 > len(re.findall(rb"[\x80-\xff]", sample)):
        from charset_normalizer import from_bytes

        likeliest = ["cp932", "gbk"] if re.search(rb"[\x81-\x9f]", sample) else ["gbk"]
        candidates = _LEGACY_ENCODINGS.split() if in_words >= _LONG_SAMPLE_BYTES else likeliest
        if best := from_bytes(sample, threshold=1, cp_isolation=candidates).best():
            return codecs.lookup(best.encoding).name
    return "utf-8" if valid >= invalid else "cp1252"


def _from_bom(data: bytes) -> Encoding | None:
    return next((Encoding(name, bom) for bom, name in BYTE_ORDER_MARKS if data.startswith(bom)), None)


def _try_decode(data: bytes, name: str) -> str | None:
    """Decode data that may end inside a character. Returns None if it is invalid."""
    try:
        return codecs.getincrementaldecoder(name)().decode(data)
    except ValueError:
        return None


def _utf16_without_bom(head: bytes) -> str:
    """In any script, spaces and newlines put a NUL in the same half of their code units."""
    name = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    text = _try_decode(head, name)
    if not text or len(head) % 2 or re.search("[\x00-\x08\x0e-\x1a\ue000-\uf8ff]", text):
        return ""
    return name if sum(map(str.isascii, text)) * 10 >= len(text) else ""
