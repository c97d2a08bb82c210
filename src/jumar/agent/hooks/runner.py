"""Running one hook: a command on the host, a POST, or a Python callback."""

import asyncio
import inspect
import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jumar.agent.hooks.replies import HookFailed, Reply, read_object, read_text
from jumar.config.hooks import HookAction, HookHandler
from jumar.core.types.hooks import Callback
from jumar.util.errors import JumarError
from jumar.util.text import plain_output, replace_surrogates, shorten
from jumar.util.threads import in_thread
from jumar.workspace.limits import limits
from jumar.workspace.processes import Supervisor
from jumar.workspace.setup import WorkspaceSetup

MOST_MIB = 4
_USUAL_SECONDS, _CLOSING_SECONDS = 600, 10
_BLOCKS = 2
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_WITH_INPUT = ("/bin/sh", "-c", 'exec "$@" <"$0"')


class _Bounded(bytearray):
    cut = False

    def take(self, data: bytes) -> None:
        room = (MOST_MIB << 20) - len(self)
        self.cut = self.cut or len(data) > room
        self.extend(data[:room])

    def whole(self) -> str:
        if self.cut:
            raise HookFailed(f"answered with more than {MOST_MIB} MiB")
        return self.decode("utf-8-sig", "replace")


class Runner:
    """Its processes are apart from the workspace's, so that a slow hook is not taken for the agent's job."""

    def __init__(self, root: Path, environ: Mapping[str, str], private: Path) -> None:
        self._root, self._environ, self._private = root, environ, private
        self._supervisor: Supervisor | None = None
        self._starting = asyncio.Lock()

    async def run(self, handler: HookHandler, given: dict[str, Any], env: Mapping[str, str]) -> Reply:
        """Raises `HookFailed`."""
        event, action = handler.event, handler.action
        seconds = action.timeout or (_CLOSING_SECONDS if event == "SessionEnd" else _USUAL_SECONDS)
        data = json.dumps(replace_surrogates(given), ensure_ascii=False).encode() + b"\n"
        try:
            async with asyncio.timeout(seconds):
                if handler.callback:
                    return read_object(event, await _call(handler.callback, json.loads(data)))
                if action.type == "http":
                    return read_text(event, await self._post(action, data))
                return await self._command(event, action, data, env)
        except TimeoutError:
            raise HookFailed(f"timed out after {seconds:g} s") from None
        except (OSError, JumarError) as error:
            raise HookFailed(f"could not run: {error}") from None

    async def aclose(self) -> None:
        if self._supervisor:
            await self._supervisor.aclose()

    async def _command(self, event: str, action: HookAction, data: bytes, extra: Mapping[str, str]) -> Reply:
        if action.args is None:
            words = ["bash" if action.shell == "bash" else "/bin/sh", "-c", action.command]
        else:
            words = [
                re.sub(r"\$\{CLAUDE_PROJECT_DIR\}|\$CLAUDE_PROJECT_DIR\b", lambda _: str(self._root), word)
                for word in (action.command, *action.args)
            ]
        out, errors, supervisor = _Bounded(), _Bounded(), await self._ready()
        with tempfile.NamedTemporaryFile(dir=self._private) as file:
            file.write(data)
            file.flush()
            argv, env = [*_WITH_INPUT, file.name, *words], {**self._environ, **extra}
            process = supervisor.start(argv, self._root, env, out.take, errors.take)
            try:
                code = (await process.wait()).code  # what it leaves running lasts until the session closes
            except BaseException:
                await process.stop()
                raise
        complaint = plain_output(bytes(errors)).strip()
        if code == _BLOCKS:
            return Reply(objection=complaint or "It gave no reason.")
        if code:
            raise HookFailed(f"exited with {code}" + (complaint and f": {shorten(complaint, 500)}"))
        return read_text(event, out.whole())

    async def _ready(self) -> Supervisor:
        async with self._starting:
            if self._supervisor is None or not self._supervisor.alive:
                await self.aclose()
                self._supervisor = None
                supervisor = Supervisor((), limits(WorkspaceSetup()), lambda _: None)
                try:
                    await supervisor.ready()
                except BaseException:
                    await supervisor.aclose()
                    raise
                self._supervisor = supervisor
            return self._supervisor

    async def _post(self, action: HookAction, data: bytes) -> str:
        import httpx2

        from jumar.util.network import tls_context, upstream_for

        def expand(match: re.Match[str]) -> str:
            name = match[1] or match[2]
            return self._environ.get(name, "") if name in action.allowed_env_vars else ""

        headers = {name: _VARIABLE.sub(expand, value).strip() for name, value in action.headers.items()}
        body, proxy = _Bounded(), None
        try:
            url = httpx2.URL(action.url)
            secure = url.scheme == "https"
            if via := upstream_for(self._environ, url.scheme, url.host, url.port or (443 if secure else 80)):
                proxy = via.for_httpx(lambda: tls_context(self._environ))
            async with (
                httpx2.AsyncClient(
                    headers={"content-type": "application/json"},
                    verify=secure and tls_context(self._environ),
                    proxy=proxy,
                    trust_env=False,
                    timeout=None,
                ) as client,
                client.stream("POST", url, headers=headers, content=data) as response,
            ):
                if not response.is_success:
                    raise HookFailed(f"answered with the status {response.status_code}")
                async for chunk in response.aiter_bytes():
                    body.take(chunk)
                    if body.cut:
                        break
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            # The text of the others may quote a header.
            cause = error if isinstance(error, httpx2.ConnectError) else type(error).__name__
            raise HookFailed(f"could not be reached ({cause})") from None
        return body.whole()


async def _call(callback: Callback, given: dict[str, Any]) -> Any:
    try:
        said = (
            callback(given)
            if inspect.iscoroutinefunction(callback)
            else await in_thread(lambda: callback(given))
        )
        return await said if inspect.isawaitable(said) else said
    except Exception as error:
        raise HookFailed(f"raised {type(error).__name__}: {error}") from None
