"""Reserves stdin and stdout for a protocol such as ACP or MCP."""

import asyncio
import contextlib
import os
import socket
import sys
import threading
from collections.abc import Awaitable, Callable

from jumar.frontends.shared.signals import handle_signals
from jumar.util.threads import in_thread

Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]
_MAX_LINE_BYTES = 64 << 20
_CHUNK = 1 << 16
_FLUSH_SECONDS = 1


def serve_on_stdio(serve: Serve) -> int:
    """Runs a server and returns the exit code. A signal or a closed output ends its input."""
    sys.stdout.flush()
    source, sink = os.dup(0), os.dup(1)
    # From here on a stray print goes to stderr, and no child process can read a message.
    os.dup2(2, 1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return asyncio.run(_serve(serve, source, sink))


async def _serve(serve: Serve, source: int, sink: int) -> int:
    # Threads copy to and from a socket, since asyncio cannot watch every kind of file.
    server_end, relay = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=server_end, limit=_MAX_LINE_BYTES)
    loop = asyncio.get_running_loop()
    signalled = asyncio.Event()

    def on_signal(_: int) -> None:
        signalled.set()
        _end_input(relay)
        loop.call_later(_FLUSH_SECONDS, writer.transport.abort)  # the peer may have stopped reading

    handle_signals(on_signal, always_sigint=False)
    sending = threading.Thread(target=_copy_out, args=(relay, sink), daemon=True)
    sending.start()
    threading.Thread(target=_copy_in, args=(source, relay), daemon=True).start()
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
                _end_input(relay)  # the client has closed its end


def _end_input(relay: socket.socket) -> None:
    with contextlib.suppress(OSError):
        relay.shutdown(socket.SHUT_WR)
