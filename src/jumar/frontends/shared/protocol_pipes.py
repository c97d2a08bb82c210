"""Standard input and output, taken for a protocol alone."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Awaitable, Callable

from jumar.util.threads import in_thread

Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]
LONGEST_LINE = 64 << 20
_CHUNK = 1 << 16
_FLUSH_SECONDS = 1


def serve_on_stdio(serve: Serve) -> int:
    """Returns the exit code. To `serve`, a signal or a closed output looks like the end of input."""
    sys.stdout.flush()
    source, sink = os.dup(0), os.dup(1)
    # From here on a stray print goes to stderr, and no child process can take a message.
    os.dup2(2, 1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return asyncio.run(_serve(serve, source, sink))


async def _serve(serve: Serve, source: int, sink: int) -> int:
    # Threads copy to and from a socket, since asyncio cannot watch every kind of file.
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours, limit=LONGEST_LINE)
    loop, signalled = asyncio.get_running_loop(), asyncio.Event()

    def on_signal() -> None:
        signalled.set()
        _end_input(theirs)
        loop.call_later(_FLUSH_SECONDS, writer.transport.abort)  # the peer may have stopped reading

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            loop.add_signal_handler(number, on_signal)
    sending = threading.Thread(target=_copy_out, args=(theirs, sink), daemon=True)
    sending.start()
    threading.Thread(target=_copy_in, args=(source, theirs), daemon=True).start()
    try:
        await serve(reader, writer)
    finally:
        writer.close()
        await in_thread(lambda: sending.join(_FLUSH_SECONDS))
    return 130 if signalled.is_set() else 0


def _copy_in(source: int, relay: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(source, _CHUNK):
            relay.sendall(data)
    _end_input(relay)


def _copy_out(relay: socket.socket, sink: int) -> None:
    with contextlib.suppress(OSError):
        while data := relay.recv(_CHUNK):
            try:
                while data:
                    data = data[os.write(sink, data) :]
            except OSError:
                _end_input(relay)  # nobody listens any more


def _end_input(relay: socket.socket) -> None:
    with contextlib.suppress(OSError):
        relay.shutdown(socket.SHUT_WR)
