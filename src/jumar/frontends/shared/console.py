"""Plain output to a terminal or a pipe."""

import contextlib
import os
from typing import TextIO

from jumar.core.events import Notice
from jumar.core.types.progress import WarningMessage
from jumar.util.text import printable

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


class Console:
    """Writes styled lines to a stream. Control characters in the text never reach the terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_terminal = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._coloured = self.is_terminal and not os.environ.get("NO_COLOR")
        self._mid_line = False
        self._status_shown = False

    @property
    def width(self) -> int:
        try:
            return os.get_terminal_size(self._stream.fileno()).columns or 100
        except OSError:
            return 120

    def write(self, text: str, style: str = "") -> None:
        if text:
            self._clear_status()
            self._mid_line = not text.endswith("\n")
            text = printable(text)
            self._put(f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if style and self._coloured else text)

    def line(self, text: str = "", style: str = "") -> None:
        self.end_line()
        self.write(text, style)
        self.write("\n")

    def warn(self, text: str) -> None:
        self.line(f"! {text}", "yellow")

    def show_warnings(self, event: object) -> None:
        """A listener that prints warnings, and ignores every other event."""
        if isinstance(event, Notice | WarningMessage):
            self.warn(event.text)

    def end_line(self) -> None:
        self._clear_status()
        if self._mid_line:
            self.write("\n")

    def user_ended_line(self) -> None:
        """Notes that the terminal has echoed the user's Enter."""
        self._mid_line = False

    def status(self, text: str) -> None:
        """Shows a line that the next output replaces. Use it only on a terminal."""
        self.end_line()
        self.write(text.replace("\n", " ")[: self.width - 1], "dim")
        self._mid_line = False
        self._status_shown = True

    def _clear_status(self) -> None:
        if self._status_shown:
            self._status_shown = False
            self._put("\r\x1b[K")

    def _put(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a closed terminal must not stop the run from being journalled
            self._stream.write(text)
            self._stream.flush()
