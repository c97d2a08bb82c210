"""Workers on a Ray cluster. They share no disk with this machine, and use their own keys and settings."""

import asyncio
import contextlib
import logging
import os
import pickle
import re
import socket
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jumar.batch.copies import dir_name, empty_copy, fetch, pack
from jumar.batch.engines import SubprocessEngine, WorkerLost
from jumar.batch.results import JobOutput
from jumar.batch.runner import BatchJob, OnSpend, error_output
from jumar.core.version import __version__
from jumar.options.config import SessionConfig
from jumar.util.encoding import decode
from jumar.util.errors import JumarError, UsageError
from jumar.util.threads import in_thread

_MAX_STARTS = 3
_CLOSING_SECONDS = 15


class WorkerActor:
    """The Ray actor. It wraps a subprocess worker, so a task runs the same way on both engines."""

    async def open(self) -> str:
        self._worker = await SubprocessEngine(os.environ).worker()
        self._events: asyncio.Queue[float | JobOutput | WorkerLost] = asyncio.Queue()
        return __version__

    async def start(self, job: bytes) -> None:
        async def run() -> None:
            try:
                self._events.put_nowait(await self._worker.run(pickle.loads(job), self._events.put_nowait))
            except Exception as error:
                self._events.put_nowait(WorkerLost(str(error)))

        self._running = asyncio.create_task(run())

    async def next_event(self) -> bytes:
        return pickle.dumps(await self._events.get())

    async def stop(self) -> None:
        self._worker.stop()

    async def close(self) -> None:
        await self._worker.aclose()


class RayWorker:
    """Sends jobs to one actor."""

    def __init__(self, ray: Any, actor: Any, options: SessionConfig) -> None:
        self._ray, self._actor, self._options = ray, actor, options
        self._stopped = False

    async def run(self, job: BatchJob, spend: OnSpend) -> JobOutput:
        try:
            job = await self._self_contained(job)
        except (JumarError, OSError) as error:
            return error_output(job.task, error)
        try:
            await self._actor.start.remote(pickle.dumps(job))
            if self._stopped:
                self.stop()
            while True:
                event = pickle.loads(await self._actor.next_event.remote())
                if isinstance(event, JobOutput):
                    return event
                if isinstance(event, WorkerLost):
                    raise event
                spend(event)
        except self._ray.exceptions.RayError as error:
            raise WorkerLost(f"Ray reports {type(error).__name__}") from None

    def stop(self) -> None:
        self._stopped = True
        self._actor.stop.remote()

    async def aclose(self) -> None:
        try:
            with contextlib.suppress(TimeoutError, self._ray.exceptions.RayError):
                await asyncio.wait_for(self._actor.close.remote(), _CLOSING_SECONDS)
        finally:
            self._ray.kill(self._actor)

    async def _self_contained(self, job: BatchJob) -> BatchJob:
        """Return the job with every file that it needs from this machine inside it."""
        settings, servers = _inline(job.options.settings), _inline(job.options.mcp_config)
        job = replace(job, options=replace(job.options, settings=settings, mcp_config=servers))
        if job.task.is_remote and not job.task.workspace.startswith("file:"):
            return job
        with empty_copy(dir_name(job.task), self._options) as copy:
            await fetch(job.task, copy, link=False)
            archive = await in_thread(lambda: pack(copy.root))
            return replace(job, archive=archive, notices=tuple(copy.notices))


def _inline(texts: Sequence[str]) -> list[str]:
    return [decode(Path(text).read_bytes()) if os.path.isfile(text) else text for text in texts]


class RayEngine:
    """Starts workers on the cluster's nodes."""

    def __init__(self, ray: Any, options: SessionConfig) -> None:
        self._ray, self._options = ray, options
        self._actor = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(WorkerActor)

    def default_jobs(self) -> int:
        """One job for each CPU, or for each node with the embedded model, which needs a whole machine."""
        cpus = [int(node["Resources"].get("CPU", 0)) for node in self._ray.nodes() if node["Alive"]]
        embedded = str(self._options.model).startswith("local/")
        return max(1, sum(map(bool, cpus)) if embedded else sum(cpus))

    async def worker(self) -> RayWorker:
        for _ in range(_MAX_STARTS):  # its node may die as it starts
            actor = self._actor.remote()
            try:
                version = await actor.open.remote()
            except self._ray.exceptions.RayError as error:
                problem = str(error).strip().rpartition("\n")[2]
                continue
            except BaseException:
                self._ray.kill(actor)
                raise
            if version == __version__:
                return RayWorker(self._ray, actor, self._options)
            problem = f"It has jumar {version}."
        raise UsageError(f"No worker starts on the cluster. {problem} Each node needs jumar {__version__}.")


@contextlib.contextmanager
def connect(address: str | None, options: SessionConfig) -> Iterator[RayEngine]:
    """Connect to a running cluster. None is started, since Ray's head contacts outside hosts unasked."""
    if find_spec("ray") is None:
        raise UsageError('Ray is not installed. Run pip install ".[ray]" in a clone of jumar.')
    address = (address or os.environ.get("RAY_ADDRESS") or "auto").strip()
    more: dict[str, Any] = {}
    if address != "auto" and not address.startswith("ray://"):
        more["_node_ip_address"] = own = _own_address(address)
        if own in ("127.0.0.1", "::1"):  # or Ray would swap it for the address on its route to a public host
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **more)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        fix = "Run this on a node of the cluster, with --address HOST:PORT."
        raise UsageError(f"Ray cannot connect to {address}: {error} {fix}") from None
    try:
        yield RayEngine(ray, options)
    finally:
        ray.shutdown()


def _own_address(address: str) -> str:
    """This machine's address as the cluster's head sees it. Ray would try a wrong one for minutes."""
    match = re.fullmatch(r"\[?([\w.:-]+)\]?:(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise UsageError(f"--address takes HOST:PORT, such as 127.0.0.1:6379, not {address!r}.")
    try:
        with socket.create_connection((match[1], int(match[2])), 10) as connection:
            return str(connection.getsockname()[0])
    except OSError as error:
        problem = f"No Ray cluster answers at {address}: {error.strerror or error}."
        raise UsageError(f"{problem} Start it, or correct --address.") from None
