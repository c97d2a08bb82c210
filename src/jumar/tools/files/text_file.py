"""A text file as the model sees it, and changes to it that leave every other byte alone."""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from jumar.util.diff import common_prefix_length
from jumar.util.encoding import Encoding, declared_encoding, detect_encoding
from jumar.util.errors import ToolError
from jumar.util.text import replace_surrogates

MAX_BYTES = 10 * 1024 * 1024


class Replacement(NamedTuple):
    """New text for a range of `TextFile.text`."""

    start: int
    end: int
    text: str


def normalize_text(text: str) -> str:
    """Return text as the model sees it: with LF line endings and no surrogates."""
    return str(replace_surrogates(text)).replace("\r\n", "\n")


class TextFile:
    """A text file's bytes, and its text as the model sees it."""

    def __init__(self, data: bytes, name: str) -> None:
        encoding = detect_encoding(data)
        if encoding is None:
            raise ToolError(f"{name} is a binary file. Change or remove it with Bash.")
        self.data, self._name, self._encoding = data, name, encoding
        try:
            self._raw = encoding.decode(data, encoding.lossless)
        except UnicodeDecodeError as error:
            problem = f"{name} is damaged {encoding.name} ({error.reason})"
            raise ToolError(f"{problem}. Repair it with Bash.") from None
        self.text = normalize_text(self._raw)
        """With LF endings, no byte-order mark, and U+FFFD for each invalid byte."""

    def replaced(self, replacements: Sequence[Replacement]) -> bytes:
        """Return the file's bytes after these replacements, which are sorted and do not overlap."""
        crlfs = [match.start() - index for index, match in enumerate(re.finditer("\r\n", self._raw))]
        mixed = 0 < len(crlfs) < self._raw.count("\n")
        pieces, expected = [self._encoding.bom], []
        position, offset = 0, len(self._encoding.bom)  # in `_raw` and in `data`
        for replacement in replacements:
            start, end, text = self._narrowed(replacement)
            start, end = start + bisect_left(crlfs, start), end + bisect_left(crlfs, end)
            kept, old = self._raw[position:start], self._raw[start:end]
            ending = "\r\n" if crlfs else "\n"
            if mixed and "\n" in text:
                ending = self._ending_near(start)
            new = _restyled(text, old, ending)
            # Kept bytes are copied, not encoded again: some encodings have two codes for one character.
            size = len(self._encoded(kept))
            pieces += [self.data[offset : offset + size], self._encoded(new)]
            expected += [kept, new]
            position = end
            offset += size + len(self._encoded(old))
        data = b"".join([*pieces, self.data[offset:]])
        encoding = self._encoding
        if encoding.decode(data, encoding.lossless) != "".join([*expected, self._raw[position:]]):
            raise ToolError(
                f"This change cannot be stored exactly in {encoding.name}, the encoding of {self._name}. "
                "Nothing was written. Convert the file with iconv first."
            )
        return data

    def rewritten(self, content: str) -> bytes:
        """Encode new content in the file's encoding, with the file's line endings unless it has CRLF."""
        content = replace_surrogates(content)
        encoding = self._encoding
        if encoding.bom:
            content = content.removeprefix("\ufeff")
        elif name := declared_encoding(content.encode()):
            encoding = Encoding(name)
        if "\r\n" not in content:
            mostly_crlf = self._raw.count("\r\n") * 2 > self._raw.count("\n")
            content = _restyled(content, self._raw, "\r\n" if mostly_crlf else "\n")
        return encoding.bom + self._encoded(content, encoding)

    def _narrowed(self, replacement: Replacement) -> Replacement:
        """Drop the start and the end that the old and new text share."""
        start, end, new = replacement
        old = self.text[start:end]
        head = common_prefix_length(old, new)
        tail = common_prefix_length(old[head:][::-1], new[head:][::-1])
        return Replacement(start + head, end - tail, new[head : len(new) - tail])

    def _ending_near(self, position: int) -> str:
        newline = self._raw.find("\n", position)
        newline = newline if newline >= 0 else self._raw.rfind("\n")
        return "\r\n" if self._raw.endswith("\r", 0, newline) else "\n"

    def _encoded(self, text: str, encoding: Encoding | None = None) -> bytes:
        encoding = encoding or self._encoding
        try:
            return text.encode(encoding.name, encoding.lossless)
        except UnicodeEncodeError as error:
            character = text[error.start]
            raise ToolError(
                f"{self._name} is in {encoding.name}, which has no {character!r} (U+{ord(character):04X}). "
                "Nothing was written. Use an escape or another character, or convert the file with iconv."
            ) from None


def _restyled(text: str, old: str, ending: str) -> str:
    """Give each line its line ending: the original one if `old` has the same line, or else `ending`."""
    originals: defaultdict[str, deque[str]] = defaultdict(deque)
    for line in old.split("\n")[:-1]:
        originals[replace_surrogates(line.removesuffix("\r"))].append(line + "\n")
    *lines, last = text.split("\n")
    ended = [originals[line].popleft() if originals.get(line) else line + ending for line in lines]
    return "".join(ended) + last
