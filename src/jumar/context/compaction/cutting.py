"""Making texts fit, with the whole of each kept in a file."""

import re
from collections.abc import Iterable

from jumar.core.tokens import BYTES_PER_TOKEN, text_tokens
from jumar.util.large_output import OutputStore


class Archive:
    """One file for all that a step cuts. Texts can name it before it is written."""

    def __init__(self, outputs: OutputStore, label: str) -> None:
        self.path = outputs.new_path(f"{label}.txt")
        self._texts: list[str] = []
        self._lines = 0

    def __len__(self) -> int:
        return len(self._texts)

    def add(self, text: str, *, brief: bool = False) -> str:
        """Returns where the text will be, as path:line."""
        place = f"{self.path.name if brief else self.path}:{self._lines + 1}"
        self._texts.append(f"{text}\n\n")
        self._lines += text.count("\n") + 2
        return place

    def cut(self, text: str, tokens: int) -> str:
        if text_tokens(text) <= tokens:
            return text
        return excerpt(text, tokens, f"[Cut to fit the context window. It is whole at {self.add(text)}]")

    def write(self) -> None:
        if self._texts:
            self.path.write_bytes("".join(self._texts).encode(errors="replace"))


def excerpt(text: str, tokens: int, note: str = "[...]") -> str:
    """The start and the end of a text that is too long, with the note between them."""
    if text_tokens(text) <= tokens:
        return text
    data = text.encode(errors="replace")
    half = (tokens - text_tokens(note) - 1) * BYTES_PER_TOKEN // 2
    if half < 10:
        return note
    return f"{data[:half].decode(errors='ignore')}\n{note}\n{data[-half:].decode(errors='ignore')}"


def level(sizes: Iterable[int], total: int) -> int:
    """The highest cap under which the sizes add up to no more than `total`, so the largest lose first."""
    ordered = sorted(sizes)
    for at, size in enumerate(ordered):
        if size * (left := len(ordered) - at) > total:
            return max(0, total // left)
        total -= size
    return max(ordered, default=0)


def as_data(text: str) -> str:
    """For text that tools had a hand in, which must not pass for the harness's or the user's."""
    return re.sub(r"<(?=\s*+/?\s*+(harness|notes|user|transcript)\b)", "&lt;", text, flags=re.IGNORECASE)
