"""Colours for code that comes line by line."""

from typing import TYPE_CHECKING

from rich.text import Text

from jumar.util.text import printable

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_STYLES = (
    ("Token.Comment", "faint"),
    ("Token.Keyword", "keyword"),
    ("Token.Operator.Word", "keyword"),
    ("Token.Literal.String", "string"),
    ("Token.Literal.Number", "number"),
    ("Token.Name.Function", "name"),
    ("Token.Name.Class", "name"),
    ("Token.Name.Tag", "name"),
    ("Token.Name.Decorator", "name"),
    ("Token.Generic.Inserted", "good"),
    ("Token.Generic.Deleted", "bad"),
)
_OPEN = ("Token.Literal.String", "Token.Comment.Multiline")
_LONGEST_LINE = 1_000


class Highlighter:
    def __init__(self, language: str) -> None:
        self._lexer = _lexer(language) if language else None
        self._opener = ""
        """The line that began a string or comment which has not ended. It is lexed again with each line."""

    def line(self, code: str) -> Text:
        text = Text(printable(code))
        if self._lexer is None or len(code) > _LONGEST_LINE:
            return text
        start, kind = len(self._opener), ""
        for at, token, value in self._lexer.get_tokens_unprocessed(f"{self._opener}{text.plain}\n"):
            kind = str(token) if value else kind
            style = next((style for prefix, style in _STYLES if kind.startswith(prefix)), "")
            if style and at + len(value) > start:
                text.stylize(style, max(0, at - start), at + len(value) - start)
        self._opener = (self._opener or f"{text.plain}\n") if kind.startswith(_OPEN) else ""
        return text


def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None
