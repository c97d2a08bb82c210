"""A warm Python test runner, which probes/python/worker.py forks for each run."""

import asyncio
import json
import os
import shlex
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from jumar.core.protocols.workspace import SandboxProcess, Workspace

RUNNERS = ("pytest", "unittest")
_POLL_SECONDS = 0.01


class WarmWorker:
    """Starts the check once, holds it where its runner begins, and runs that runner on request."""

    def __init__(self, sandbox: Workspace, changed: list[str], variable: str = "JUMAR_WORKER") -> None:
        """`changed` are the files that will differ between runs. It cannot serve if it has loaded one.

        `variable` tells the probe where to hold the runner.
        """
        self._sandbox, self._variable = sandbox, variable
        self.directory = Path(tempfile.mkdtemp(prefix="worker-", dir=sandbox.scratch))
        (self.directory / "changed").write_text(json.dumps([str(sandbox.root / path) for path in changed]))
        self._process: SandboxProcess | None = None

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.alive

    async def start(self, command: str, env: Mapping[str, str], seconds: float) -> None:
        """Start the worker, and wait until it serves or has ended."""
        requests, directory = self.directory / "requests", shlex.quote(str(self.directory))
        await (await self._sandbox.shell(f"cd {directory} && rm -f requests replies", _ignore)).wait()
        env = {**env, self._variable: str(self.directory)}
        self._process = await self._sandbox.shell(command, _ignore, env=env)
        deadline = time.monotonic() + seconds
        while self.alive and not os.path.lexists(requests) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        if not os.path.lexists(requests):
            await self.stop()

    def request(self, env: Mapping[str, str]) -> str:
        """Return a command that has the worker run the tests with these variables, and exits as they do."""
        requests, replies = (_quote(self.directory / name) for name in ("requests", "replies"))
        variables = shlex.quote(json.dumps(dict(env)))
        return f"printf %s {variables} > {requests} && read -r code < {replies} && exit $code"

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            await process.stop()


def _quote(path: Path) -> str:
    return shlex.quote(str(path))


def _ignore(output: bytes) -> None:
    pass
