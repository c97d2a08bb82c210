"""What matters in the body of an instruction file or skill: code, comments and `@path` references."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from jumar.core.tokens import text_tokens
from jumar.util.text import replace_surrogates

_TOKEN = (
    r"(?m)^[ \t>]*(?:[-*+] +|\d+\. +)?(?P<fence>`{3,}(?=[^`\n]*$)|~{3,})"
    r"|(?<!`)(?P<ticks>`{1,4})(?!`)[^\n]{1,1000}?(?<!`)(?P=ticks)(?!`)"
    r"|(?P<comment><!--)"
)
_REFERENCE = r"(?<![^\s(\[*_])@((?:\\ |[^\s\0]){1,500})"
_OUR_TAG = r"<(?=/?(?:harness|instructions|file)\b)"


def without_comments(text: str) -> str:
    return "".join(piece for kind, piece in _pieces(text) if kind != "comment")


def references(text: str) -> list[str]:
    """Each `@word` in prose, as written."""
    prose = (piece for kind, piece in _pieces(text) if kind == "prose")
    return list(dict.fromkeys(word for piece in prose for word in re.findall(_REFERENCE, piece)))


def referred_to(word: str, folder: Path, home: Path) -> tuple[Path, bool]:
    """The path that a reference names, and whether a file is there. Most @names are people or packages."""
    word = word.replace("\\ ", " ").replace("\\", "/")
    bare = re.split(r"[#)\]]", word)[0].rstrip(".,;:!?*_'\"。，、")
    for spelling in (word, bare):
        path = home / spelling[2:] if spelling.startswith("~/") else folder / spelling
        if os.path.lexists(path) and not os.path.isdir(path):
            return path, True
    return path, False


def beginning(text: str, tokens: int) -> str:
    """As much as fits, ending with a whole line where that loses little."""
    if text_tokens(text) <= tokens:
        return text
    part = text.encode(errors="replace")[: max(tokens, 0) * 4].decode(errors="ignore")
    end = part.rfind("\n")
    return part[:end] if end > len(part) // 2 else part


def tagged(tag: str, text: str, **attributes: str) -> str:
    """Text in a tag that it cannot close."""
    values = {
        name: re.sub(r'[<>"\n]', "?", replace_surrogates(value))
        for name, value in attributes.items()
        if value
    }
    shown = "".join(f' {name}="{value}"' for name, value in values.items())
    return f"<{tag}{shown}>\n{re.sub(_OUR_TAG, '&lt;', text)}\n</{tag}>"


def _pieces(text: str) -> Iterator[tuple[str, str]]:
    done, at, last_close = 0, 0, text.rfind("-->")
    while match := re.compile(_TOKEN).search(text, at):
        kind, at = "code", match.end()
        if fence := match["fence"]:
            closing = re.compile(rf"\n[ \t>]*{fence[0]}{{{len(fence)},}}[ \t]*$", re.MULTILINE).search(
                text, at
            )
            at = closing.end() if closing else len(text)
        elif match["comment"]:
            if at > last_close:
                continue
            kind, at = "comment", text.index("-->", at) + 3
        yield "prose", text[done : match.start()]
        yield kind, text[match.start() : at]
        done = at
    yield "prose", text[done:]
