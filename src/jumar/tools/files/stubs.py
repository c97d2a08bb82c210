"""Spotting a comment that stands in for code which the model did not write out."""

import re

from jumar.util.errors import ToolError

_COMMENT = re.compile(r"\s*(?:#|//|\{?/\*|<!--|--|;|%|[(\[]|(?=\.\.\.|…))")
_SUBJECT = r"(?:code|file|class|function|method|implementation|content|import|test|logic|module|line)(?:e?s)?"
_SAME = r"(?:unchanged|omitted|(?:remains?|stays?|is|are) the same|(?:same )?as before)"
_BESIDE_ELLIPSIS = re.compile(rf"\b(?:rest of|{_SAME}|(?:existing|remaining|previous|other) {_SUBJECT})\b")
_ALONE = re.compile(
    rf"(?:the )?(?:(?:rest|remainder|everything else)(?: of(?: the)? \w+)?"
    rf"|(?:all )?(?:existing|remaining|other) {_SUBJECT})(?: remains?| stays?| is| are)? {_SAME}"
    rf"(?: for brevity)?|(?:the )?rest of(?: the)? {_SUBJECT}(?: here| goes here)?"
)


def refuse_stubs(new: str, old: str) -> None:
    for line in dict.fromkeys(new.split("\n")):
        if len(line) < 200 and _COMMENT.match(line) and _is_stub(line) and line.strip() not in old:
            raise ToolError(
                f"`{line.strip()}` looks like a placeholder for text that would be lost. "
                "Nothing was written. Write that text out, or use Edit on just the lines that change."
            )


def _is_stub(comment: str) -> bool:
    words = " ".join(re.findall(r"\w+", comment.lower()))
    # Prose has ellipses too, but not at its start or after only a few words.
    before, *after = re.split(r"\.\.\.|…", comment, maxsplit=1)
    elided = after and len(re.findall(r"\w+", before)) <= (0 if re.search(r"\w", after[0]) else 6)
    return bool(_ALONE.fullmatch(words) or (elided and len(words) < 70 and _BESIDE_ELLIPSIS.search(words)))
