"""Draws the live area below the scrollback. Only this module uses prompt_toolkit's renderer internals."""

import os
import signal
import sys
import termios
from collections.abc import Callable

from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.data_structures import Point
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import Layout
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output

_ESCAPE_SECONDS = 0.05


class LiveScreen(Application[None]):
    """A prompt_toolkit application that can print above itself. Call `attach` before running it."""

    def __init__(self) -> None:
        # Asking where the cursor is would cost a round trip with each print.
        output = Vt100_Output.from_pty(sys.stdout, term=os.environ.get("TERM"), enable_bell=False)
        output.enable_cpr = False
        super().__init__(
            output=output,
            color_depth=ColorDepth.DEPTH_8_BIT,
            include_default_pygments_style=False,
            erase_when_done=True,
            min_redraw_interval=0.03,
            terminal_size_polling_interval=None,
        )
        self.ttimeoutlen = _ESCAPE_SECONDS
        self._pending_rows: list[str] = []
        self._shape: list[int] = []
        self._shrunk = False
        self._modes = termios.tcgetattr(0)
        # Most terminals rewrap lines when the window narrows. xterm and the Linux console cut them.
        xterm = "XTERM_VERSION" in os.environ and os.environ.get("TERM", "").startswith("xterm")
        self._reflows = not xterm and os.environ.get("TERM") != "linux"
        self.key_processor.after_key_press += self._set_key_timeout

    def attach(self, layout: Layout, keys: KeyBindingsBase, compose: Callable[[object], None]) -> None:
        """Set what is drawn and the key bindings. `compose` is called before each frame."""
        self.layout, self.key_bindings = layout, keys
        self.before_render += compose
        self.before_render += self._erase_and_print

    def print(self, rows: list[str]) -> None:
        """Print rows above the live area, with the next frame."""
        self._pending_rows += rows
        self.invalidate()

    def set_frame_shape(self, shape: list[int]) -> None:
        """Note the next frame's widths. If one shrinks, redraw fully, or tmux would wrap the blanks."""
        old, self._shape = self._shape, shape
        self._shrunk = len(shape) != len(old) or any(now < was for now, was in zip(shape, old, strict=True))

    def flush(self) -> None:
        """Print pending rows now. Use it only while no live area is shown."""
        self._write_pending()
        self.output.flush()

    def wipe(self) -> None:
        self.renderer.clear()
        self.print([""])  # tmux treats erasing from the first row as a clear, and keeps a copy

    def suspend(self) -> None:
        def stop() -> None:
            termios.tcsetattr(0, termios.TCSANOW, self._modes)  # prompt_toolkit leaves flow control off
            os.kill(0, signal.SIGTSTP)

        run_in_terminal(stop)

    def _on_resize(self) -> None:
        self._redraw()

    def _erase_and_print(self, _: object) -> None:
        """Print above the live area. Unlike `run_in_terminal`, this keeps the terminal's modes."""
        renderer, output = self.renderer, self.output
        size, last = output.get_size(), renderer._last_screen
        if last and (self._pending_rows or self._shrunk or size != renderer._last_size):
            up = renderer._cursor_pos.y
            if self._reflows and renderer._last_size and size.columns < renderer._last_size.columns:
                for y in range(up):
                    used = max((x for x, cell in last.data_buffer[y].items() if cell.char != " "), default=0)
                    up += used // size.columns
                up += renderer._cursor_pos.x // size.columns
            output.write_raw("\r")
            output.cursor_up(up)
            output.erase_down()
            renderer._cursor_pos, renderer._last_screen = Point(0, 0), None
        self._write_pending()

    def _write_pending(self) -> None:
        rows, self._pending_rows = self._pending_rows, []
        self.output.write_raw("".join(f"{row}\r\n" for row in rows))

    def _set_key_timeout(self, _: object) -> None:
        """Make Esc act at once, although it also starts Alt combinations. Ctrl-X may wait longer."""
        waiting = self.key_processor.key_buffer
        self.timeoutlen = _ESCAPE_SECONDS if waiting and waiting[-1].key == Keys.Escape else 1.0
