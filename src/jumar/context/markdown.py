"""Helpers for the body of an instruction file or skill: comments, `@path` references and tags."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from jumar.core.tokens import BYTES_PER_TOKEN, text_tokens
from jumar.util.text import os_text, replace_surrogates

CODE_SPAN = r"(?<!`)(?P<ticks>`{1,4})(?!`)[^\n]{1,1000}?(?<!`)(?P=ticks)(?!`)"
_TOKEN = (
    r"(?m)^[ \t>]*(?:[-*+] +|\d+\. +)?(?P<fence>`{3,}(?=[^`\n]*$)|~{3,})"
    rf"|{CODE_SPAN}"
    r"|(?P<comment><!--)"
)
_CJK_PUNCTUATION = "\u3001\u3002\uff08\uff09\uff0c\uff1a\uff1b"
_REFERENCE = rf"(?<![^\s(\[*_{_CJK_PUNCTUATION}])@((?:\\ |[^\s\0]){{1,500}})"
_SPACED_REFERENCE = r"""@["']?((?:[^\s\0@]{1,100} ){1,6}?[^\s\0@]{0,200}\.[A-Za-z]\w{0,4})(?![\w/]|\.\w)"""
_RESERVED_TAG = r"<(?=/?(?:harness|instructions|file)\b)"


def without_comments(text: str) -> str:
    return "".join(piece for kind, piece in split_by_kind(text) if kind != "comment")


def find_references(text: str) -> list[str]:
    """Return each `@word` outside code and comments, without the `@`.

    If a file's name follows within a few words, all of them are returned too: a path may hold spaces.
    """
    found = []
    for kind, piece in split_by_kind(text):
        for match in re.finditer(_REFERENCE, piece if kind == "prose" else ""):
            found.append(match[1])
            if spaced := re.compile(_SPACED_REFERENCE).match(piece, match.start()):
                found.append(spaced[1])
    return list(dict.fromkeys(found))


def resolve_reference(word: str, directory: Path, home: Path) -> tuple[Path, bool]:
    """Return the path that a reference names, and whether it is a file. Most are people or packages."""
    word = word.replace("\\ ", " ").replace("\\", "/")
    bare = re.split(rf"[#)\]{_CJK_PUNCTUATION}]", word)[0].rstrip(".,;:!?*_'\"").lstrip("'\"")
    for candidate in map(os_text, (word, bare)):
        path = home / candidate[2:] if candidate.startswith("~/") else directory / candidate
        if os.path.lexists(path) and not os.path.isdir(path):
            return path, True
    return path, False


def truncate_to_tokens(text: str, tokens: int) -> str:
    """Return the start of the text, ending at a line break if that loses less than half."""
    if text_tokens(text) <= tokens:
        return text
    part = text.encode(errors="replace")[: max(tokens, 0) * BYTES_PER_TOKEN].decode(errors="ignore")
    end = part.rfind("\n")
    return part[:end] if end > len(part) // 2 else part


def wrap_in_tag(tag: str, text: str, **attributes: str) -> str:
    """Wrap text in an XML tag, escaped so that it cannot close the tag."""
    attribute_text = ""
    for name, value in attributes.items():
        if value:
            escaped = re.sub(r'[<>"\n]', "?", replace_surrogates(value))
            attribute_text += f' {name}="{escaped}"'
    return f"<{tag}{attribute_text}>\n{re.sub(_RESERVED_TAG, '&lt;', text)}\n</{tag}>"


def split_by_kind(text: str) -> Iterator[tuple[str, str]]:
    """Yield consecutive pieces of the text, each with its kind: prose, code or comment."""
    done = position = 0
    last_close = text.rfind("-->")
    while match := re.compile(_TOKEN).search(text, position):
        kind = "code"
        position = match.end()
        if fence := match["fence"]:
            closing = re.compile(rf"(?m)\n[ \t>]*{fence[0]}{{{len(fence)},}}[ \t]*$").search(text, position)
            position = closing.end() if closing else len(text)
        elif match["comment"]:
            if position > last_close:
                continue
            kind = "comment"
            position = text.index("-->", position) + 3
        yield "prose", text[done : match.start()]
        yield kind, text[match.start() : position]
        done = position
    yield "prose", text[done:]
