"""Reads standard input, without hanging on a pipe that stays silent."""

import asyncio
import os
import select
import stat
import termios

from jumar.frontends.shared.console import Console
from jumar.util.encoding import decode
from jumar.util.errors import UsageError

MAX_BYTES = 10 << 20
IDLE_SECONDS = 3


def piped_text(progress: Console, *, required: bool) -> str:
    """Returns the text that was piped in. Unless it is `required`, it waits only briefly for it."""
    try:
        if os.isatty(0) or stat.S_ISDIR(os.fstat(0).st_mode):
            return ""
    except OSError:
        return ""
    if not required and not select.select([0], [], [], IDLE_SECONDS)[0]:
        progress.line(
            f"No input on stdin after {IDLE_SECONDS} s; continuing. Add </dev/null to skip the wait.", "dim"
        )
        return ""
    with open(0, "rb", closefd=False) as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UsageError(
            f"The piped input is over {MAX_BYTES >> 20} MiB. Save it to a file and name that file."
        )
    return decode(data).strip()


async def read_line(*, unless: asyncio.Event | None = None) -> str | None:
    """Returns the next line, or None at the end of input, or when `unless` is set first."""
    line = b""
    while not line.endswith(b"\n"):
        if not await _readable(unless or asyncio.Event()):
            return None
        more = os.read(0, 4096 if os.isatty(0) else 1)
        if not more:
            break
        line += more
    return decode(line) if line else None


async def read_answer() -> str | None:
    """Reads the answer to a question: with no time limit from a terminal, and with one from a pipe."""
    at_terminal = os.isatty(0)
    if at_terminal:
        termios.tcflush(0, termios.TCIFLUSH)  # discard what was typed before the question
    try:
        async with asyncio.timeout(None if at_terminal else IDLE_SECONDS):
            return await read_line()
    except TimeoutError:
        return None


async def _readable(unless: asyncio.Event) -> bool:
    loop = asyncio.get_running_loop()
    waiting = asyncio.ensure_future(unless.wait())
    try:
        loop.add_reader(0, waiting.cancel)
        await asyncio.wait([waiting])
    except OSError:
        pass  # a plain file or /dev/null cannot be waited on, and never blocks
    finally:
        waiting.cancel()
        loop.remove_reader(0)
    return not unless.is_set()
