"""Glob patterns (`*`, `?`, `[a-z]`, `**`) as regular expressions that no number of stars makes slow."""

import re
from collections.abc import Iterable

from jumar.util.errors import ToolError

POSIX_CLASSES = {
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "alnum": "a-zA-Z0-9",
    "upper": "A-Z",
    "lower": "a-z",
    "space": r" \t\n\r\f\v",
    "blank": r" \t",
    "xdigit": "0-9a-fA-F",
    "word": "a-zA-Z0-9_",
    "punct": r"!-/:-@\[-`{-~",
}
_TOKEN = re.compile(r"(?s)(?<![^/])\*\*+/|\*+|\\.|\[[!^]?+\]?+(?>(?:\[:\w+:\]|\\.|[^\]])*)\]|.")
_MEMBER = re.compile(r"(?s)\[:(\w+):\]|\\?(.)(?:-\\?(.))?")
_FOLDERS, _ANYTHING, _STAR = "(?:[^/]*+/)*?", ".*?", "[^/]*?"


def compiled(patterns: Iterable[str]) -> re.Pattern[str]:
    """Matches the whole of a relative path that any of these brace-free patterns does."""
    try:
        return re.compile("|".join(map(translated, patterns)) or r"\Z")
    except ValueError as error:
        raise ToolError(f"The glob is not valid: {error}.") from None


def translated(glob: str, *, as_git: bool = False) -> str:
    """Raises `ValueError`. Git is the stricter: it forgives no stray bracket, and `**.py` is `*.py`."""
    # A wildcard takes as little as lets the text up to the next one match, and is never asked again.
    closed, section, run = "", "", ""
    for match in _TOKEN.finditer(glob):
        piece = _piece(match, as_git)
        if piece in (_FOLDERS, _ANYTHING):
            closed, section, run = f"{closed}(?>{section}{run})", piece, ""
        elif piece == _STAR:
            section, run = f"{section}(?>{run})", piece
        else:
            run += piece
    return rf"(?s:{closed}{section}{run}\Z)".replace("(?>)", "")


def _piece(match: re.Match[str], as_git: bool) -> str:
    token, glob = match[0], match.string
    if token.startswith("*"):
        if token.endswith("/"):
            return _FOLDERS
        last_name = match.end() == len(glob) and glob[match.start() - 1 : match.start()] in ("", "/")
        return _ANYTHING if len(token) > 1 and (last_name or not as_git) else _STAR
    if as_git and token in ("[", "\\"):
        raise ValueError(f"a {token} stands alone")
    if token.startswith("[") and len(token) > 1:
        negated = token[1] in "!^"
        members = "".join(_member(each, as_git) for each in _MEMBER.finditer(token[1 + negated : -1]))
        one = f"(?!/)[{'^' * negated}{members}]"
        # Web frameworks name folders `[id]`, so a class also matches its own text.
        return one if as_git else f"(?:{one}|{re.escape(token)})"
    return "[^/]" if token == "?" else re.escape(token[-1])


def _member(match: re.Match[str], as_git: bool) -> str:
    posix, first, last = match.groups("")
    if posix:
        if posix not in POSIX_CLASSES:
            raise ValueError(f"unknown class [:{posix}:]")
        return POSIX_CLASSES[posix]
    if last and last < first and not as_git:
        raise ValueError(f"the range {first}-{last} runs backwards")
    return re.escape(first) + (f"-{re.escape(last)}" if last > first else "")
