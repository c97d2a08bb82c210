"""A socket to whichever address of a host answers first.

asyncio's own race leaks a socket when it is cancelled, and its look-up holds up the end of the process.
"""

import asyncio
import contextlib
import socket
from functools import partial
from itertools import zip_longest
from typing import Any

from jumar.util.threads import in_thread

_HEAD_START_SECONDS = 0.25


async def dial(host: str, port: int) -> socket.socket:
    """Raises the `OSError` of the last address to fail."""
    loop, waiting = asyncio.get_running_loop(), await _places(host, port)
    trying: dict[asyncio.Task[None], socket.socket] = {}
    faults: list[BaseException] = []
    try:
        while waiting or trying:
            if waiting:
                family, place = waiting.pop(0)
                try:
                    line = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
                except OSError as error:  # as on a machine with IPv6 turned off
                    faults.append(error)
                    continue
                line.setblocking(False)
                trying[loop.create_task(loop.sock_connect(line, place))] = line
            pause = _HEAD_START_SECONDS if waiting else None
            ended, _ = await asyncio.wait(trying, timeout=pause, return_when=asyncio.FIRST_COMPLETED)
            for attempt in ended:
                if (failed := attempt.exception()) is None:
                    return trying.pop(attempt)
                faults.insert(0, failed)
                trying.pop(attempt).close()
        raise faults[0]
    finally:
        for attempt, line in trying.items():
            attempt.cancel()
            attempt.add_done_callback(partial(_drop, line))


async def _places(host: str, port: int) -> list[tuple[int, Any]]:
    """IPv4 and IPv6 take turns, so that a broken route costs one head start."""
    look_up = partial(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
    found = None
    with contextlib.suppress(socket.gaierror):
        found = look_up(flags=socket.AI_NUMERICHOST)  # an address needs no thread
    families: dict[int, list[tuple[int, Any]]] = {}
    for family, *_, place in found or await in_thread(look_up):
        families.setdefault(family, []).append((family, place))
    return [one for turn in zip_longest(*families.values()) for one in turn if one]


def _drop(line: socket.socket, attempt: asyncio.Task[None]) -> None:
    """Not before the attempt has ended: the loop watches the socket until then."""
    line.close()
    if not attempt.cancelled():
        attempt.exception()  # or asyncio would report it
