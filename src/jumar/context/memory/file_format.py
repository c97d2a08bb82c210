"""Parses and renders a memory file, which is a Markdown list that the user can edit."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from jumar.core.types.memory import Fact, FactKind
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.encoding import decode
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated, one_line

VERSION = 1
_HEADER = f"<!-- jumar memory, format {VERSION}. One entry to a list item. Edit or delete them freely. -->"
# An entry may begin with a version or an IP address, so a date needs a year, or a kind after it.
_DAY = r"\d\d?[/.-]\d\d?"
_DATE = rf"20\d\d[/.-]{_DAY}|{_DAY}[/.-]20\d\d|\d[\d/.-]{{5,9}}(?= (?:preference|fact) ?[(:：])"
_ENTRY = rf"(?i)[-*+•] (?:({_DATE}) )?(?:(preference|fact)(?: ?\(session ([^\s()]+)\))? ?[:：] ?)?(.*)"

Line = Fact | str
"""An entry, or a heading, comment or blank line, which is kept unchanged."""


def make_fact(text: str, scope: str, kind: FactKind, date: str, session: str = "") -> Fact:
    """Make an entry. Its id is a hash of the text, ignoring case and spacing, so duplicates merge."""
    text = one_line(text)
    words = unicodedata.normalize("NFKC", text).casefold().rstrip(" .!。")
    id = hashlib.sha256(f"{scope}\n{words}".encode(errors="replace")).hexdigest()[:10]
    return Fact(id, text, scope, kind, date, session)


def parse_entries(data: bytes, scope: str, file: Path, today: str, emit: Emit) -> list[Line]:
    text = decode(data)
    version = re.search(r"(?im)^[^\S\n]*<!--\s*jumar\s+memory,\s+format\s+(\d{1,9})", text)
    if version and int(version[1]) > VERSION:
        raise UsageError(f"{file} was written by a newer jumar. Upgrade, or move the file away.")
    lines: list[Line] = [] if version else [_HEADER]
    skipped = []
    written = text.rstrip().split("\n") if text.strip() else []
    commented = _commented_lines(written)
    continued: dict[int, tuple[Fact, list[str]]] = {}
    for number, line in enumerate(written, 1):
        stripped = " ".join(line.split())
        last = lines[-1] if lines else None
        match = re.fullmatch(_ENTRY, stripped)
        if number in commented:
            lines.append(line)
        elif match and match[4]:
            kind: FactKind = "fact" if (match[2] or "").lower() == "fact" else "preference"
            lines.append(make_fact(match[4], scope, kind, match[1] or today, match[3] or ""))
        elif not stripped or stripped.startswith(("#", "<!--")):
            lines.append(line)
        elif line[0].isspace() and isinstance(last, Fact):
            continued.setdefault(len(lines) - 1, (last, []))[1].append(stripped)
        else:
            skipped.append(str(number))
            lines.append(line)
    for index, (fact, more) in continued.items():
        lines[index] = make_fact(" ".join([fact.text, *more]), scope, fact.kind, fact.date, fact.session)
    if skipped:
        fix = 'To make it an entry, begin it with "- ".'
        emit(WarningMessage(f"{file}: line {join_truncated(skipped)} is skipped. {fix}"))
    return lines


def _commented_lines(lines: Iterable[str]) -> set[int]:
    """Return the numbers of commented lines. Ignore an unclosed comment: it would hide new entries."""
    commented: set[int] = set()
    opened = 0
    for number, line in enumerate(lines, 1):
        if not opened and line.lstrip().startswith("<!--"):
            opened = number
        if opened and line.rstrip().endswith("-->"):
            commented.update(range(opened, number + 1))
        if "-->" in line:
            opened = 0
    return commented


def render_entries(lines: Iterable[Line]) -> bytes:
    return "".join(f"{line if isinstance(line, str) else _render_entry(line)}\n" for line in lines).encode()


def _render_entry(fact: Fact) -> str:
    source = f" (session {fact.session})" if fact.session else ""
    return f"- {fact.date} {fact.kind}{source}: {fact.text}"
