"""Truncates text to a number of tokens, and saves the full text in a file."""

import re
from collections.abc import Iterable, Sequence

from jumar.core.tokens import BYTES_PER_TOKEN, text_tokens
from jumar.util.large_output import OutputStore


class OverflowFile:
    """The file for all the text that one compaction removes. Notes can name it before it is written."""

    def __init__(self, outputs: OutputStore, label: str) -> None:
        self.path = outputs.new_path(f"{label}.txt")
        self._texts: list[str] = []
        self._lines = 0

    def __len__(self) -> int:
        return len(self._texts)

    def add(self, text: str, *, brief: bool = False) -> str:
        """Add a text and return its location as `path:line`, or with `brief` as `name:line`."""
        place = f"{self.path.name if brief else self.path}:{self._lines + 1}"
        self._texts.append(f"{text}\n\n")
        self._lines += text.count("\n") + 2
        return place

    def note_tokens(self, *, brief: bool = False) -> int:
        """Return the size of a note that points here. A shorter text is not worth moving."""
        return 20 + text_tokens(self.path.name if brief else str(self.path))

    def truncate(self, text: str, tokens: int) -> str:
        if text_tokens(text) <= tokens:
            return text
        return excerpt(text, tokens, f"[Cut to fit the context window. Full text: {self.add(text)}]")

    def write(self) -> None:
        if self._texts:
            self.path.write_bytes("".join(self._texts).encode(errors="replace"))


def excerpt(text: str, tokens: int, note: str = "[...]") -> str:
    """Return the text if it fits, and otherwise its start and end with the note between them."""
    if text_tokens(text) <= tokens:
        return text
    data = text.encode(errors="replace")
    half = (tokens - text_tokens(note) - 1) * BYTES_PER_TOKEN // 2
    if half < 10:
        return note
    return f"{data[:half].decode(errors='ignore')}\n{note}\n{data[-half:].decode(errors='ignore')}"


def size_cap(sizes: Iterable[int], total: int) -> int:
    """Return the highest cap that keeps the sum of the sizes within `total`, so the largest are cut first."""
    ordered = sorted(sizes)
    for index, size in enumerate(ordered):
        remaining = len(ordered) - index
        if size * remaining > total:
            return max(0, total // remaining)
        total -= size
    return max(ordered, default=0)


def last_that_fit(texts: Sequence[str], tokens: int) -> list[str]:
    """Return as many texts from the end as fit, one per line."""
    for index in reversed(range(len(texts))):
        tokens -= text_tokens(texts[index]) + 1
        if tokens < 0:
            return list(texts[index + 1 :])
    return list(texts)


def notes_block(title: str, text: str) -> str:
    return f"<notes>\n{title}:\n{escape_tags(text)}\n</notes>"


def escape_tags(text: str) -> str:
    """Escape jumar's tags, so that text influenced by tool output cannot pose as jumar's or the user's."""
    return re.sub(r"<(?=\s*+/?\s*+(harness|notes|user|transcript)\b)", "&lt;", text, flags=re.IGNORECASE)
