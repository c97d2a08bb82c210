"""Translates globs (`*`, `?`, `[a-z]`, `**`) to regular expressions that cannot backtrack.

pathspec is not used here: its expressions take exponential time on a glob with many stars.
"""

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
_DIRECTORIES, _ANYTHING, _STAR = "(?:[^/]*+/)*?", ".*?", "[^/]*?"


def compile_globs(patterns: Iterable[str]) -> re.Pattern[str]:
    """Return a regex for a relative path that matches any of these globs, which must have no braces."""
    try:
        return re.compile("|".join(map(translate_glob, patterns)) or r"\Z")
    except ValueError as error:
        raise ToolError(f"The glob is not valid: {error}.") from None


def translate_glob(glob: str, *, as_git: bool = False) -> str:
    """Return a regex, or raise `ValueError`. Git rejects a stray bracket, and reads `**.py` as `*.py`."""
    # Each wildcard matches as little as it can up to the next one, in an atomic group that never backtracks.
    closed, section, run = "", "", ""
    for match in _TOKEN.finditer(glob):
        piece = _piece(match, as_git)
        if piece in (_DIRECTORIES, _ANYTHING):
            closed += f"(?>{section}{run})"
            section, run = piece, ""
        elif piece == _STAR:
            section += f"(?>{run})"
            run = piece
        else:
            run += piece
    return rf"(?s:{closed}{section}{run}\Z)".replace("(?>)", "")


def _piece(match: re.Match[str], as_git: bool) -> str:
    token, glob = match[0], match.string
    if token.startswith("*"):
        if token.endswith("/"):
            return _DIRECTORIES
        last_name = match.end() == len(glob) and glob[match.start() - 1 : match.start()] in ("", "/")
        return _ANYTHING if len(token) > 1 and (last_name or not as_git) else _STAR
    if as_git and token in ("[", "\\"):
        raise ValueError(f"a {token} stands alone")
    if token.startswith("[") and len(token) > 1:
        negated = token[1] in "!^"
        members = "".join(_member(each, as_git) for each in _MEMBER.finditer(token[1 + negated : -1]))
        one = f"(?!/)[{'^' if negated else ''}{members}]"
        # Web frameworks name directories `[id]`, so a class also matches its own text.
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
