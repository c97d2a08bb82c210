"""One E2B VM, from its creation to its destruction. All use of the SDK is here."""

import asyncio
import contextlib
import importlib
import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from jumar.util.errors import ToolError, UsageError
from jumar.util.text import printable, shorten
from jumar.util.threads import in_thread

if TYPE_CHECKING:
    from e2b import AsyncCommandHandle, AsyncSandbox

LIFETIME_SECONDS = 180
"""How long a VM outlives a jumar process that was killed."""
RENEW_SECONDS = 40.0
_PROGRAM_SECONDS = 120
_TRANSFER_SECONDS = 600
_DESTROY_SECONDS = 3
_MAX_ARGUMENT_CHARS = 100_000
_MAX_ANSWER_CHARS = 1 << 20
_HOME = "/var/tmp/.jumar"
_GUEST_IMPORTS = ("util/patterns.py", "util/errors.py", "workspace/supervisor.py")
_DESCRIBE = (
    "import json, os, sys; sys.version_info >= (3, 10) or sys.exit('python3 is ' + sys.version.split()[0]); "
    "print(); print(json.dumps([sys.executable, os.getuid(), os.getgid(), dict(os.environ)]))"
)
_MAKE_DIRS = """
owner=$1; shift
for path; do
    mkdir -p "$path" && chown "$owner" "$path" || exit
    while path=${path%/*}; [ -n "$path" ]; do chmod a+x "$path" 2>/dev/null; done
done; :
"""


class VMLost(ToolError):
    """The VM can no longer be used."""

    def __init__(self, cause: str) -> None:
        self.cause = shorten(printable(" ".join(cause.split())), 300).rstrip(".")
        super().__init__(
            f"The E2B VM was lost ({self.cause}). All work that was synced is safe in the workspace; what "
            "running commands had changed since is not. The next command starts a new VM."
        )


def sdk_options(environ: Mapping[str, str]) -> dict[str, Any]:
    """Return every SDK option explicitly, since it would read missing ones from `os.environ`."""

    def setting(name: str) -> str | None:
        return environ.get(f"E2B_{name}", "").strip() or None

    if not (key := setting("API_KEY")):
        raise UsageError("The e2b sandbox needs a key. Set E2B_API_KEY to one from your E2B dashboard.")
    domain = setting("DOMAIN") or "e2b.app"
    return {
        "api_key": key,
        "domain": domain,
        "api_url": setting("API_URL") or f"https://api.{domain}",
        "sandbox_url": setting("SANDBOX_URL"),
        "debug": False,
    }


async def create_vm(options: Mapping[str, Any], template: str | None) -> "VM":
    try:
        sdk = await in_thread(lambda: importlib.import_module("e2b"))
    except ImportError:
        raise UsageError(
            'The e2b sandbox needs the e2b extra. In your clone of jumar, run: pip install ".[e2b]"'
        ) from None
    creating = asyncio.ensure_future(
        sdk.AsyncSandbox.create(template, LIFETIME_SECONDS, allow_internet_access=False, **options)
    )
    try:
        return VM(await asyncio.shield(creating))
    except asyncio.CancelledError:
        # The request is on its way, and only its answer says which VM to destroy.
        with contextlib.suppress(Exception):
            await VM(await asyncio.wait_for(creating, _DESTROY_SECONDS)).destroy()
        raise
    except sdk.AuthenticationException:
        raise UsageError("E2B refused the key. Check E2B_API_KEY.") from None
    except Exception as error:
        raise UsageError(
            f"E2B could not start a VM: {_cause(error)}. "
            f"Check the template's name, your account's limits and the connection to {options['api_url']}."
        ) from None


class VM:
    """A running VM. A failed request leaves its state unknown, so it and all later ones raise `VMLost`."""

    def __init__(self, sandbox: "AsyncSandbox") -> None:
        self._sandbox = sandbox
        self._python = self._owner = ""
        self.environment: dict[str, str] = {}
        self.loss: VMLost | None = None
        self._starting: set[asyncio.Future[Any]] = set()
        self._renewing = asyncio.create_task(self._renew())
        self._destroying: asyncio.Task[bool] | None = None

    async def set_up(self) -> None:
        """Upload the guest programs, and read the VM's Python, user and environment."""
        here = Path(__file__).parent
        files = {f"guest/{file.name}": file for file in (here / "guest").glob("*.py")}
        files |= {f"jumar/{name}": here.parents[1] / name for name in _GUEST_IMPORTS}
        files["prelude.sh"] = here.parent / "prelude.sh"
        with self.guarded():
            await self._sandbox.files.write_files(
                [{"path": f"{_HOME}/{name}", "data": file.read_bytes()} for name, file in files.items()]
            )
            answer = await self._run(["/bin/bash", "-l", "-c", f"python3 -c {shlex.quote(_DESCRIBE)}"])
            self._python, user, group, found = msgspec.json.decode(
                answer.splitlines()[-1], type=tuple[str, int, int, dict[str, str]]
            )
        self._owner = f"{user}:{group}"
        self.environment = {name: value for name, value in found.items() if name not in ("_", "SHLVL")}

    async def make_dirs(self, directories: Sequence[Path], *, empty: Sequence[Path] = ()) -> None:
        """Create directories in the VM. This needs root, since the host's paths can be anywhere."""
        script = shlex.join(["rm", "-rf", "--", *map(str, empty)]) + _MAKE_DIRS
        await self._run(["/bin/sh", "-c", script, "sh", self._owner, *map(str, directories)], user="root")

    async def call(self, program: str, request: object) -> list[str]:
        """Run one of the guest programs to its end."""
        with self.guarded():
            answer = json.loads(await self._run([*self._guest(program), json.dumps(request)]))
            return msgspec.convert(answer, list[str])

    async def start(self, program: str, request: object, output: Callable[[str], None]) -> "GuestProgram":
        with self.guarded():
            argument = json.dumps(request)
            if len(argument) > _MAX_ARGUMENT_CHARS:
                name = f"request-{id(output):x}"
                await self.upload(name, argument.encode())
                argument = f"{_HOME}/{name}"
            return await self._start([*self._guest(program), argument], output, None, None)

    async def upload(self, name: str, data: bytes) -> None:
        with self.guarded():
            await self._sandbox.files.write(f"{_HOME}/{name}", data, request_timeout=_TRANSFER_SECONDS)

    async def download(self, name: str, limit: int) -> bytes:
        data = bytearray()
        with self.guarded():
            path = f"{_HOME}/{name}"
            async with await self._sandbox.files.read(path, "stream", None, _TRANSFER_SECONDS) as stream:
                async for chunk in stream:
                    data += chunk
                    if len(data) > limit:
                        raise ValueError("it sent an oversized batch")
        return bytes(data)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn any error in the block into the loss of the VM."""
        if self.loss is None:
            try:
                yield
                return
            except Exception as error:
                self.mark_lost(_cause(error))
        assert self.loss
        raise VMLost(self.loss.cause) from None

    def mark_lost(self, cause: str) -> None:
        self.loss = self.loss or VMLost(cause)
        self._renewing.cancel()
        self._destroying = self._destroying or asyncio.create_task(self._kill())

    async def destroy(self) -> bool:
        """Destroy the VM, and return whether E2B confirmed it. If not, it ends when its lifetime expires."""
        self.mark_lost("it was closed")
        assert self._destroying
        try:
            return await asyncio.shield(self._destroying)
        except asyncio.CancelledError:
            await asyncio.wait([self._destroying])
            raise

    async def _kill(self) -> bool:
        try:
            async with asyncio.timeout(_DESTROY_SECONDS):
                await self._sandbox.kill()
        except Exception:
            return False
        if self._starting:
            await asyncio.wait(self._starting, timeout=0.5)
        return True

    async def _renew(self) -> None:
        while self.loss is None:
            await asyncio.sleep(RENEW_SECONDS)
            # There are several tries in a lifetime, and the next command finds out if all failed.
            with contextlib.suppress(Exception):
                await self._sandbox.set_timeout(LIFETIME_SECONDS, request_timeout=30)

    def _guest(self, program: str) -> list[str]:
        code = f"import sys; sys.path.append({_HOME!r}); from guest.{program} import main; main()"
        return [self._python, "-IS", "-X", "utf8", "-c", code]

    async def _run(self, argv: Sequence[str], user: str | None = None) -> str:
        answer = ""

        def append(text: str) -> None:
            nonlocal answer
            answer = (answer + text)[-_MAX_ANSWER_CHARS:]

        await (await self._start(argv, append, user, _PROGRAM_SECONDS)).wait()
        return answer

    async def _start(
        self, argv: Sequence[str], output: Callable[[str], None], user: str | None, seconds: float | None
    ) -> "GuestProgram":
        running = GuestProgram(self)
        with self.guarded():
            run = self._sandbox.commands.run(
                argv[-1],
                shell=argv[:-1],
                background=True,
                user=user,
                cwd="/",
                stdin=seconds is None,
                timeout=seconds,
                on_stdout=output,
                on_stderr=running.append_stderr,
                retain_output=False,
            )
            # Cancelled here, the SDK leaves an error behind for the event loop to print.
            starting = asyncio.ensure_future(run)
            self._starting.add(starting)
            starting.add_done_callback(self._starting.discard)
            starting.add_done_callback(lambda _: starting.cancelled() or starting.exception())
            running.handle = await asyncio.shield(starting)
        return running


class GuestProgram:
    """A guest program that is running in the VM."""

    handle: "AsyncCommandHandle[None]"

    def __init__(self, vm: VM) -> None:
        self._vm = vm
        self._stderr = ""

    def append_stderr(self, text: str) -> None:
        self._stderr = (self._stderr + text)[-2000:]

    async def wait(self) -> None:
        from e2b import CommandExitException

        with self._vm.guarded():
            try:
                await self.handle.wait()
            except CommandExitException as error:
                reason = self._stderr.strip().rpartition("\n")[2] or f"exit code {error.exit_code}"
                raise RuntimeError(f"jumar's program in it failed: {reason}") from None

    async def request_stop(self) -> None:
        # It may have ended just now. A VM that is gone shows in `wait`.
        with contextlib.suppress(Exception):
            await self.handle.send_stdin("\n")


def _cause(error: Exception) -> str:
    return (str(error) or type(error).__name__).rstrip(".")
