import asyncio
import contextlib
import socket

import pytest


@pytest.fixture
async def serve():
    """Starts a TCP server on a loopback address, and gives its port."""
    servers, tasks = [], []

    async def start(handle, address="127.0.0.2", **options):
        async def run(reader, writer):
            tasks.append(asyncio.current_task())
            with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
                await handle(reader, writer)

        servers.append(await asyncio.start_server(run, address, 0, **options))
        return servers[-1].sockets[0].getsockname()[1]

    yield start
    for server in servers:
        server.close()
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@pytest.fixture
def dead_port():
    """Ours on every address that these tests use, and not listening."""
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.2", first.getsockname()[1]))
        yield first.getsockname()[1]


@pytest.fixture(autouse=True)
async def nothing_escapes_to_the_loop():
    errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
    yield
    assert errors == []
