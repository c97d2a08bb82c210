"""Starts a worker process, gives it a job and stops it. worker.py is the other end."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from jumar.core.types.progress import Emit
from jumar.models.local.jobs import ModelUnavailable, WorkerJob, WorkerMessage
from jumar.util.errors import ModelError, UsageError
from jumar.util.text import clean_output, shorten

_PASSED_VARIABLES = ("HOME", "PATH", "LANG", "XDG_CACHE_HOME", "PYTHONHOME", "LD_LIBRARY_PATH")
_PASSED_PREFIXES = ("HF_", "HUGGING", "SSL_CERT_", "LC_", "GGML_", "OMP_", "CUDA_", "HIP_", "VK_")
_LOG_BYTES = 8_000
_MAX_TEMP_PATH_BYTES = 64  # a socket's whole path must fit in about 100 bytes


class WorkerProcess:
    def __init__(self, process: asyncio.subprocess.Process, directory: Path) -> None:
        self._process = process
        self.directory = directory
        """A private temporary directory, which is removed when the process ends."""
        self._log = bytearray()
        self._logging = asyncio.create_task(self._collect_log())

    @classmethod
    async def start(cls, environ: Mapping[str, str]) -> "WorkerProcess":
        short = len(os.fsencode(tempfile.gettempdir())) <= _MAX_TEMP_PATH_BYTES
        directory = tempfile.mkdtemp(prefix="jumar-engine-", dir=None if short else "/tmp")
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "jumar.models.local.worker", directory),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                env=_environment(environ),
                start_new_session=True,
                limit=2**24,
            )
        except BaseException:
            shutil.rmtree(directory, ignore_errors=True)
            raise
        return cls(process, Path(directory))

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    async def run(self, job: WorkerJob, result: Any, emit: Emit) -> Any:
        """Send the process its only job, and wait for a result of the given type."""
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(msgspec.json.encode(job) + b"\n")
        while (data := await self._process.stdout.readline()).endswith(b"\n"):
            line = msgspec.json.decode(data, type=WorkerMessage)
            if line.progress:
                emit(line.progress)
            elif line.error is None:
                return msgspec.convert(line.result, result)
            elif line.error.kind == "internal":
                raise ModelError("server", f"The embedded engine failed: {line.error.message}")
            elif line.error.kind == "unavailable":
                raise ModelUnavailable(line.error.message)
            else:
                raise UsageError(line.error.message)
        raise await self.crash()

    async def crash(self) -> ModelError:
        """Stop a process that no longer answers, and return the error that explains why."""
        await asyncio.wait([self._logging], timeout=0.5)
        await self.stop()
        code = self._process.returncode or 0
        number = code - 128 if code > 128 else -code
        cause = f"signal {number}, {signal.strsignal(number)}" if 0 < number < 32 else f"exit code {code}"
        hint = " If memory ran out, choose a smaller model." if number == signal.SIGKILL else ""
        return ModelError("server", f"The embedded engine crashed ({cause}).{hint}{self.log_tail()}")

    def log_tail(self) -> str:
        lines = [line.strip() for line in clean_output(bytes(self._log)).split("\n") if line.strip()]
        return "".join(f"\n  {shorten(line, 300)}" for line in lines[-6:])

    async def stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        # The log ends when both processes have exited.
        _, still_running = await asyncio.wait([self._logging], timeout=0.6)
        if still_running:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        await self._process.wait()
        shutil.rmtree(self.directory, ignore_errors=True)

    async def _collect_log(self) -> None:
        assert self._process.stderr
        while data := await self._process.stderr.read(65_536):
            self._log += data
            del self._log[:-_LOG_BYTES]


def _environment(environ: Mapping[str, str]) -> dict[str, str]:
    passed = {
        name: value
        for name, value in environ.items()
        if name in _PASSED_VARIABLES or name.startswith(_PASSED_PREFIXES) or name.lower().endswith("_proxy")
    }
    # The worker imports from this process's path, but never from the project in the current directory.
    here = os.path.realpath(".")
    paths = [path for path in sys.path if os.path.isabs(path) and os.path.realpath(path) != here]
    return passed | {
        "PYTHONPATH": os.pathsep.join([*paths, str(Path(__file__).parents[3])]),
        # By default a waiting thread spins so long that generation is ten times slower on a busy machine.
        "GOMP_SPINCOUNT": environ.get("GOMP_SPINCOUNT", "1000"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",  # plain HTTP stops at once and removes its partial file
    }
