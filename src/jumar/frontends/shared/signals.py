"""Signal handling for the front ends that run in a terminal."""

import asyncio
import signal
from collections.abc import Callable


def handle_signals(handler: Callable[[int], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, handler, number)
