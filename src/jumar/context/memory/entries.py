"""The text of a memory file: a Markdown list that a person can edit."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from jumar.core.types.memory import Fact, Kind
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.encoding import decode
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated, printable, replace_surrogates

VERSION = 1
_HEADER = f"<!-- jumar memory, format {VERSION}. One entry to a list item. Edit or delete them freely. -->"
# An entry may well begin with a version or an address, so a date has a year, or a kind after it.
_DAY = r"\d\d?[/.-]\d\d?"
_DATE = rf"20\d\d[/.-]{_DAY}|{_DAY}[/.-]20\d\d|\d[\d/.-]{{5,9}}(?= (?:preference|fact) ?[(:：])"
_ENTRY = rf"(?i)[-*+•] (?:({_DATE}) )?(?:(preference|fact)(?: ?\(session ([^\s()]+)\))? ?[:：] ?)?(.*)"

Line = Fact | str
"""Headings, comments and blank lines are kept as they are."""


def make_fact(text: str, scope: str, kind: Kind, date: str, session: str = "") -> Fact:
    """The id follows from the words, so entries that differ only in case or spacing are one entry."""
    import unicodedata

    text = printable(" ".join(replace_surrogates(text).split()))
    words = unicodedata.normalize("NFKC", text).casefold().rstrip(" .!。")
    id = hashlib.sha256(f"{scope}\n{words}".encode(errors="replace")).hexdigest()[:10]
    return Fact(id, text, scope, kind, date, session)


def parse(data: bytes, scope: str, file: Path, today: str, show: Emit) -> list[Line]:
    text = decode(data)
    version = re.search(r"(?im)^[^\S\n]*<!--\s*jumar\s+memory,\s+format\s+(\d{1,9})", text)
    if version and int(version[1]) > VERSION:
        raise UsageError(f"{file} was written by a newer jumar. Upgrade, or move the file away.")
    lines: list[Line] = [] if version else [_HEADER]
    stray, entry = [], re.compile(_ENTRY)
    written = text.rstrip().split("\n") if text.strip() else []
    hidden = _in_comments(written)
    continued: dict[int, tuple[Fact, list[str]]] = {}
    for number, line in enumerate(written, 1):
        tidy, last = " ".join(line.split()), lines[-1] if lines else None
        if number in hidden:
            lines.append(line)
        elif (match := entry.fullmatch(tidy)) and match[4]:
            kind: Kind = "fact" if (match[2] or "").lower() == "fact" else "preference"
            lines.append(make_fact(match[4], scope, kind, match[1] or today, match[3] or ""))
        elif not tidy or tidy.startswith(("#", "<!--")):
            lines.append(line)
        elif line[0].isspace() and isinstance(last, Fact):
            continued.setdefault(len(lines) - 1, (last, []))[1].append(tidy)
        else:
            stray.append(str(number))
            lines.append(line)
    for at, (fact, more) in continued.items():
        lines[at] = make_fact(" ".join([fact.text, *more]), scope, fact.kind, fact.date, fact.session)
    if stray:
        show(
            WarningMessage(
                f'{file}: line {join_truncated(stray)} is skipped. To make it an entry, begin it with "- ".'
            )
        )
    return lines


def _in_comments(lines: Iterable[str]) -> set[int]:
    """By number. One that is never closed hides nothing, or it would hide all that is saved later."""
    hidden, opened = set[int](), 0
    for number, line in enumerate(lines, 1):
        opened = opened or number * line.lstrip().startswith("<!--")
        if opened and line.rstrip().endswith("-->"):
            hidden.update(range(opened, number + 1))
        if "-->" in line:
            opened = 0
    return hidden


def render(lines: Iterable[Line]) -> bytes:
    return "".join(f"{line if isinstance(line, str) else _entry(line)}\n" for line in lines).encode()


def _entry(fact: Fact) -> str:
    source = f" (session {fact.session})" if fact.session else ""
    return f"- {fact.date} {fact.kind}{source}: {fact.text}"
