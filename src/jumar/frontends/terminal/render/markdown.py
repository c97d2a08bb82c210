"""Draws streaming Markdown. Each line is drawn once, when it ends, so the cost is linear in the length."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from rich.text import Text

from jumar.frontends.terminal.render.rows import INDENT, RowRenderer, styled
from jumar.util.text import printable

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from pygments.lexer import Lexer

_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,}) *(\S*)")
_HEADING = re.compile(r" {0,3}#{1,6} +(.*)")
_ITEM = re.compile(r"( *)(?:[-*+]|(\d{1,9}[.)])) +(.*)")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *$")
_INLINE_MARKUP = re.compile(r"[*_`\[~]")
_EMPHASES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
_MAX_INLINE_CHARS = 5_000
_MAX_TABLE_ROWS = 100
_TOKEN_STYLES = {
    "faint": ("Token.Comment",),
    "keyword": ("Token.Keyword", "Token.Operator.Word"),
    "string": ("Token.Literal.String",),
    "number": ("Token.Literal.Number",),
    "name": ("Token.Name.Function", "Token.Name.Class", "Token.Name.Tag", "Token.Name.Decorator"),
    "good": ("Token.Generic.Inserted",),
    "bad": ("Token.Generic.Deleted",),
}
_MULTILINE_TOKENS = ("Token.Literal.String", "Token.Comment.Multiline")
_MAX_CODE_CHARS = 1_000


class MarkdownStream:
    """Renders Markdown piece by piece. `feed` and `finish` return the rows that are final."""

    def __init__(self, renderer: RowRenderer) -> None:
        self._renderer = renderer
        self._partial: list[str] = []
        self._table: list[str] = []
        self._fence, self._fence_indent = "", 0
        self._code = CodeHighlighter("")
        self._blank = True

    def feed(self, text: str) -> list[str]:
        *lines, rest = text.split("\n")
        if lines:
            lines[0], self._partial = "".join([*self._partial, lines[0]]), []
        self._partial.append(rest)
        return [row for line in lines for row in self._line(line.removesuffix("\r").expandtabs(4))]

    def finish(self) -> list[str]:
        rows = [*(self.feed("\n") if any(self._partial) else []), *self._end_table()]
        self._fence, self._blank = "", True
        return rows

    def unfinished(self) -> list[str]:
        """Draw the incomplete last line, or the table in progress, as it looks so far."""
        rows = [self._renderer.row(INDENT, (line, "faint")) for line in self._table[-5:]]
        if line := "".join(self._partial[-1500:])[-1500:]:
            rows += self._renderer.wrapped(styled(line), INDENT * 2) if self._fence else self._prose(line)
        return rows

    def _line(self, line: str) -> list[str]:
        fence = _FENCE.match(line)
        if self._fence:
            if fence and fence[2].startswith(self._fence) and not fence[3]:
                self._fence = ""
                return []
            indent = min(self._fence_indent, len(line) - len(line.lstrip(" ")))
            margin = INDENT * 2 + " " * min(self._fence_indent, 8)
            return self._renderer.wrapped(self._code.line(line[indent:]), margin)
        if line.lstrip().startswith("|"):
            self._table.append(line.strip())
            return self._end_table() if len(self._table) >= _MAX_TABLE_ROWS else []
        rows = self._end_table()
        if fence:
            self._fence, self._fence_indent = fence[2], len(fence[1])
            self._code = CodeHighlighter(fence[3])
        elif line.strip():
            rows += self._prose(line)
        elif not self._blank:
            rows.append("")
        self._blank = not line.strip()
        return rows

    def _prose(self, line: str) -> list[str]:
        renderer = self._renderer
        if heading := _HEADING.match(line):
            text = self._inline(heading[1])
            text.stylize("bold")
            return renderer.wrapped(text)
        if len(line) < 200 and _RULE.match(line):
            return [renderer.row(INDENT, ("─" * min(40, renderer.width - 2), "rule"))]
        if item := _ITEM.match(line):
            mark = styled(INDENT, item[1][:12], (item[2] or "•", "faint"), " ")
            return renderer.wrapped(self._inline(item[3]), mark)
        if line.lstrip().startswith(">"):
            bar = styled(INDENT, ("│ ", "rule"))
            return renderer.wrapped(self._inline(line.lstrip()[1:].strip()), bar, bar)
        words = line.lstrip(" ")
        return renderer.wrapped(self._inline(words), INDENT + " " * min(12, len(line) - len(words)))

    def _inline(self, words: str) -> Text:
        if len(words) > _MAX_INLINE_CHARS or not _INLINE_MARKUP.search(words):
            return styled(words)
        text, opened = Text(), []
        for token in self._parser.parseInline(words)[0].children or ():
            kind, _, edge = token.type.rpartition("_")
            if token.markup == "__":  # far more often __init__ than emphasis
                text.append("__")
            elif edge == "open":
                opened.append((len(text), str(token.attrs.get("href", ""))))
            elif edge == "close":
                start, address = opened.pop()
                text.stylize(_EMPHASES.get(kind, ""), start)
                if address and address != text.plain[start:]:
                    text.append_text(styled((f" ({address})", "faint")))
            else:
                text.append_text(styled((token.content, "accent" if token.type == "code_inline" else "")))
        return text

    def _end_table(self) -> list[str]:
        lines, self._table, renderer = self._table, [], self._renderer
        if not lines:
            return []
        self._blank = False
        has_header = len(lines) > 1 and not lines[1].strip("|:- ")
        cells = [self._cells(line) for line in ([lines[0], *lines[2:]] if has_header else lines)]
        count = max(map(len, cells))
        room = renderer.width - 2 * count
        if room < 6 * count:
            return [row for line in lines for row in renderer.wrapped(styled(line))]
        widths = [max([1, *(row[at].cell_len for row in cells if at < len(row))]) for at in range(count)]
        widths = [min(width, room) for width in widths]
        while sum(widths) > room:
            widths[widths.index(max(widths))] -= 1
        rows: list[str] = []
        for row in cells:
            heading = has_header and not rows
            columns = [list(renderer.split(cell, width)) for cell, width in zip(row, widths, strict=False)]
            for at in range(max(map(len, columns))):
                text = Text()
                for column, width in zip(columns, widths, strict=False):
                    cell = column[at] if at < len(column) else Text()
                    text.append_text(styled(INDENT, cell, " " * (width - cell.cell_len)))
                text.stylize("bold" if heading else "")
                rows.append(renderer.row(text))
            if heading:
                rows.append(renderer.row(("".join(INDENT + "─" * width for width in widths), "rule")))
        return rows

    def _cells(self, line: str) -> list[Text]:
        cells = re.split(r"(?<!\\)\|", line[1:].removesuffix("|"))
        return [self._inline(cell.strip().replace("\\|", "|")) for cell in cells]

    @cached_property
    def _parser(self) -> "MarkdownIt":
        from markdown_it import MarkdownIt

        return MarkdownIt("zero").enable(["backticks", "emphasis", "strikethrough", "link", "escape"])


class CodeHighlighter:
    """Highlights code that arrives line by line."""

    def __init__(self, language: str) -> None:
        self._lexer = _lexer(language) if language else None
        self._opener = ""
        """The line that opened an unfinished string or comment. It is lexed again before each line."""

    def line(self, code: str) -> Text:
        text = Text(printable(code))
        if self._lexer is None or len(code) > _MAX_CODE_CHARS:
            return text
        start, kind = len(self._opener), ""
        for at, token, value in self._lexer.get_tokens_unprocessed(f"{self._opener}{text.plain}\n"):
            kind = str(token) if value else kind
            style = next((style for style, kinds in _TOKEN_STYLES.items() if kind.startswith(kinds)), "")
            if style and at + len(value) > start:
                text.stylize(style, max(0, at - start), at + len(value) - start)
        self._opener = (self._opener or f"{text.plain}\n") if kind.startswith(_MULTILINE_TOKENS) else ""
        return text


def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None
