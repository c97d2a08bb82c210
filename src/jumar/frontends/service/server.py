"""Runs the HTTP server: the listening socket, file limits, signals and shutdown."""

import asyncio
import contextlib
import resource
import signal
import socket
from collections.abc import Callable, Iterator

import uvicorn

from jumar.frontends.service.app import make_app
from jumar.frontends.service.config import MAX_STREAMS, ServiceConfig
from jumar.frontends.service.run_service import open_service
from jumar.util.errors import UsageError
from jumar.util.network import authority, describe_os_error

_FILES_PER_RUN = 40
_SHUTDOWN_SECONDS = 3
_IDLE_SECONDS = 120
"""Longer than clients and proxies keep an idle connection, or they would send into one that is closing."""


class _UvicornServer(uvicorn.Server):
    """A uvicorn server that leaves signal handling to its caller."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would raise the signal again before the runs have stopped


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        where, why = authority(host, port), describe_os_error(error)
        raise UsageError(f"Cannot listen on {where}: {why}. See --host and --port.") from None


def raise_open_file_limit(config: ServiceConfig) -> None:
    """Raise the limit on open files to what a full load needs."""
    needed = config.max_running * _FILES_PER_RUN + MAX_STREAMS + 256
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < needed:
        limit = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
        if limit < needed:
            config.warn(f"Full load takes {needed} open files, and {limit} are allowed. Raise `ulimit -n`.")


def stop_on_signals(stop: asyncio.Event) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stop.set)


async def serve(
    config: ServiceConfig, listener: socket.socket, stop: asyncio.Event, ready: Callable[[], None]
) -> None:
    """Serve requests until `stop` is set. `ready` is called once the service has started."""
    async with open_service(config) as service:
        settings = uvicorn.Config(
            make_app(service),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        server = _UvicornServer(settings)
        serving = asyncio.create_task(server.serve([listener]))
        serving.add_done_callback(lambda _: stop.set())
        ready()
        await stop.wait()
        server.should_exit = True
        service.scheduler.feeds.close()
        await serving
