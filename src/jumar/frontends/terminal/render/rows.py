"""Turns styled text into terminal rows. Nothing in the text is interpreted as markup or an escape code."""

from collections.abc import Callable, Iterable, Mapping

from rich.cells import cell_len
from rich.color import ColorSystem
from rich.console import Console
from rich.style import Style
from rich.text import Text
from rich.theme import Theme

from jumar.util.errors import UsageError
from jumar.util.text import printable

Piece = str | tuple[str, str] | Text

# Each style has one value for each theme. The terminal's own colours suit any background.
_THEMES = ("terminal", "dark", "light")
_STYLES = {
    "accent": ("cyan", "color(80)", "color(30)"),
    "strong": ("bold cyan", "bold color(80)", "bold color(30)"),
    "faint": ("dim", "color(245)", "color(242)"),
    "rule": ("dim", "color(240)", "color(250)"),
    "thought": ("dim italic", "italic color(245)", "italic color(242)"),
    "good": ("green", "color(114)", "color(28)"),
    "bad": ("red", "color(210)", "color(160)"),
    "warn": ("yellow", "color(221)", "color(130)"),
    "added": ("green", "color(114)", "color(22) on color(194)"),
    "removed": ("red", "color(210)", "color(88) on color(224)"),
    "keyword": ("magenta", "color(176)", "color(90)"),
    "string": ("green", "color(150)", "color(28)"),
    "number": ("cyan", "color(216)", "color(130)"),
    "name": ("blue", "color(111)", "color(25)"),
}
_IN_ASCII = str.maketrans("›✓✗•·─│▌…→○◐●−", ">+x*--||~>o~*-")
INDENT = "  "


def styled(*pieces: Piece) -> Text:
    """Join plain strings, (text, style) pairs and `Text` objects, with control characters escaped."""
    text = Text()
    for piece in pieces:
        if isinstance(piece, Text):
            text.append_text(piece)
        else:
            words, style = (piece, "") if isinstance(piece, str) else piece
            text.append(printable(words).expandtabs(4), style or None)
    return text


def one_line(text: str) -> str:
    return " ".join(text[:1000].split())


class RowRenderer:
    """Renders styled text as ANSI rows, for the terminal's width, theme and encoding."""

    def __init__(self, environ: Mapping[str, str], encoding: str, columns: Callable[[], int]) -> None:
        which = _THEMES.index(_theme(environ))
        styles = {name: Style.parse(each[which]) for name, each in _STYLES.items()}
        self.coloured = not environ.get("NO_COLOR")
        self.unicode = encoding.lower().startswith("utf")
        self._console = Console(theme=Theme(styles), markup=False, emoji=False, width=80, height=25)
        self._encoding, self._columns = encoding, columns

    @property
    def width(self) -> int:
        """The usable width. It omits the last column, where terminals differ on when a line wraps."""
        return max(12, self._columns() - 1)

    def row(self, *pieces: Piece) -> str:
        """Render exactly one row, truncated to the width."""
        text = styled(*pieces)
        text.plain = text.plain.replace("\n", " ")
        text.truncate(self.width, overflow="ellipsis")
        return self._ansi(text)

    def wrapped(self, text: Text, first: Piece = INDENT, rest: Piece | None = None) -> list[str]:
        """Wrap text into rows. `first` prefixes the first row, and `rest` the others."""
        margin = styled(first)
        later = styled(" " * margin.cell_len if rest is None else rest)
        rows = self.split(text, self.width - margin.cell_len)
        return [self._ansi(styled(later if index else margin, row)) for index, row in enumerate(rows)]

    def split(self, text: Text, width: int) -> Iterable[Text]:
        if "\n" not in text.plain and text.cell_len <= width:
            return [text]
        return text.wrap(self._console, max(4, width), overflow="fold")

    def table(
        self, rows: Iterable[tuple[str, Text]], margin: Piece = INDENT, style: str = "accent"
    ) -> list[str]:
        names = [(styled((one_line(name), style)), note) for name, note in rows]
        width = max((name.cell_len for name, _ in names), default=0) + 2
        lines = []
        for name, note in names:
            if width > self.width // 2:
                lines += self.wrapped(name, margin, margin)
                if note:
                    lines += self.wrapped(note, styled(margin, INDENT), styled(margin, INDENT))
            else:
                first = styled(margin, name, " " * (width - name.cell_len) if note else "")
                lines += self.wrapped(note, first, styled(margin, " " * width))
        return lines

    def _ansi(self, text: Text) -> str:
        pieces = []
        for words, style, _ in text.render(self._console):
            if not self.unicode:
                # Drop zero-width accents: replacing one with ? would push the row past the edge.
                words = "".join(filter(cell_len, words.translate(_IN_ASCII)))
                words = words.encode(self._encoding, "replace").decode(self._encoding)
            if style:
                style = style if self.coloured else style.without_color
                words = style.render(words, color_system=ColorSystem.EIGHT_BIT)
            pieces.append(words)
        return "".join(pieces).rstrip(" ")


def _theme(environ: Mapping[str, str]) -> str:
    if named := environ.get("JUMAR_THEME", "").strip().lower():
        if named not in _THEMES:
            raise UsageError(f"There is no theme named {named!r}. Set JUMAR_THEME to {', '.join(_THEMES)}.")
        return named
    background = environ.get("COLORFGBG", "").rpartition(";")[2]
    return {"0": "dark", "8": "dark", "7": "light", "15": "light"}.get(background, "terminal")
