"""Signal handling for the front ends."""

import asyncio
import signal
from collections.abc import Callable


def handle_signals(handler: Callable[[int], None], *, always_sigint: bool = True) -> None:
    """Calls `handler` on SIGINT, SIGTERM and SIGHUP. A signal that is ignored, as under nohup, stays so."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if (number == signal.SIGINT and always_sigint) or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, handler, number)
