"""Telling text from binary, and which encoding a text file is in."""

import codecs
import re

from msgspec import Struct

from jumar.util.encoding import BYTE_ORDER_MARKS

SAMPLE_BYTES = 8192
_GUESS_BYTES = 65_536
_DECLARATION = re.compile(
    rb"(?:[^\n]*\n)??[ \t\f]*#[^\n]*?coding[:=][ \t]*([-\w.]+)|<\?xml[^>\n]*encoding=[\"']([-\w.]+)"
)
# The double-byte codes of everyday text: punctuation, kana and the first level of Han characters.
_EVERYDAY = {
    "cp932": re.compile(rb"[\x81-\x83\x88-\x98].", re.DOTALL),
    "gbk": re.compile(rb"[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]"),
}


class Encoding(Struct, frozen=True):
    name: str = "utf-8"
    mark: bytes = b""
    guessed: bool = False

    @property
    def lossless(self) -> str:
        """The error handler under which invalid input decodes to something that encodes back."""
        return "surrogatepass" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"


def detect(data: bytes) -> Encoding | None:
    """The encoding of a file, or of its beginning. None if it is binary."""
    for mark, name in BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return Encoding(name, mark)
    sample = data[:SAMPLE_BYTES]
    if b"\0" in sample:
        if name := _unmarked_utf16(sample):
            return Encoding(name, guessed=True)
        # A log or a script may hold the odd NUL.
        if sample.count(0) * 50 > len(sample) or _decoded(sample, "utf-8") is None:
            return None
    if sample.startswith(b"%PDF-"):
        return None
    if (name := declared(sample)) and _decoded(data, name) is not None:
        return Encoding(name)
    return Encoding() if _is_utf8(data) else Encoding(_guess(data), guessed=True)


def declared(data: bytes) -> str:
    """The encoding named by a coding comment or an XML declaration, if it is one that keeps ASCII."""
    if match := _DECLARATION.match(data[:SAMPLE_BYTES]):
        try:
            name = codecs.lookup((match[1] or match[2]).decode()).name
            ascii_text = "#<\\u\n"
            data = ascii_text.encode()
            kept = ascii_text.encode(name) == data and data.decode(name, "surrogateescape") == ascii_text
            return name if kept else ""
        except (LookupError, ValueError):
            pass
    return ""


def _is_utf8(data: bytes) -> bool:
    text = _decoded(data, "utf-8")
    # A long sample may end inside a character. In a short file, that is a legacy accent at the end.
    return text is not None and (not text.isascii() or data.isascii())


def _decoded(data: bytes, name: str) -> str | None:
    try:
        return codecs.getincrementaldecoder(name)().decode(data)
    except ValueError:
        return None


def _unmarked_utf16(sample: bytes) -> str:
    """Spaces and newlines put a NUL in one half of their units, whatever the script."""
    name = "utf-16-le" if sample[1::2].count(0) > sample[::2].count(0) else "utf-16-be"
    text = _decoded(sample, name)
    if not text or len(sample) % 2 or re.search("[\x00-\x08\x0e-\x1a\ue000-\uf8ff]", text):
        return ""
    return name if sum(map(str.isascii, text)) * 10 >= len(text) else ""


def _guess(data: bytes) -> str:
    first = re.search(rb"[\x80-\xff]", data)
    sample = data[first.start() if first else 0 :][:_GUESS_BYTES]
    as_utf8 = sample.decode(errors="replace")
    stray = as_utf8.count("\ufffd")
    sound = len(re.findall("[^\x00-\x7f\ufffd]", as_utf8))
    if sound > 2 * stray:
        return "utf-8"
    for name, everyday in _EVERYDAY.items():
        # Western accents and quotes can pass for Han characters, but they stand alone.
        runs = re.findall("[^\x00-\x7f]+", _decoded(sample, name) or "")
        words = "".join(run for run in runs if len(run) > 1)
        usual = sum(bool(everyday.fullmatch(character.encode(name, "replace"))) for character in words)
        if usual * 2 > sum(map(len, runs)):
            return name
    return "utf-8" if sound >= stray else "cp1252"
