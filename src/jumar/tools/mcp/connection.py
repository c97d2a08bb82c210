"""One server over a whole session: started in the background, watched, and started anew when it is needed."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from jumar.core.types.mcp import McpServerConfig, McpServerState, ServerStatus, Tunnel
from jumar.tools.mcp import catalogue
from jumar.tools.mcp.process import ServerProcess
from jumar.util.errors import ToolError
from jumar.util.text import printable, shorten
from jumar.util.threads import in_thread

if TYPE_CHECKING:
    from jumar.tools.mcp.link import Link

T = TypeVar("T")
_PING_SECONDS, _GOODBYE_SECONDS, _RELIST_SECONDS = 2, 2, 1


class McpHost(Struct, frozen=True, kw_only=True):
    """What MCP connections need from the session."""

    root: Path
    environ: Mapping[str, str]
    """jumar's own environment, for proxies and certificates."""
    inherited: Mapping[str, str]
    """The variables that a server's process gets, in addition to its entry's `env`."""
    warn: Callable[[str], None]
    vet: Callable[[McpServerConfig, bool], Awaitable[None]]
    """Raises `ToolError` if the server may not be started. The flag says whether it may ask the user."""
    tunnel: Tunnel | None = None


class McpConnection:
    def __init__(self, server: McpServerConfig, host: McpHost) -> None:
        self.server, self._host = server, host
        self.prefix = catalogue.prefix_of(server.name)
        self.state: McpServerState = "disabled"
        self.error = ""
        self.catalogue = catalogue.Catalogue()
        """It outlasts a failure, so that the model's next call can reconnect."""
        self.settled = asyncio.Event()
        """Clear while it starts."""
        self.listed = asyncio.Event()
        """Clear from its word that its lists have changed until we have the new ones."""
        self._settle()
        self._link: Link | None = None
        self._process: ServerProcess | None = None
        self._life: asyncio.Task[None] | None = None
        self._woken, self._leaving = asyncio.Event(), False
        self._changing = asyncio.Lock()

    @property
    def status(self) -> ServerStatus:
        server, tools = self.server, self.catalogue.tools
        return ServerStatus(
            name=server.name,
            state=self.state,
            kind=server.kind,
            target=server.target,
            source=server.source,
            tools=tuple(tool.spec.name for tool in tools),
            prompts=tuple(prompt.name for prompt in self.catalogue.prompts),
            tokens=sum(tool.tokens for tool in tools),
            error=self.error,
        )

    def start(self) -> None:
        self.state, self.error, self._leaving, self._link, self._process = "pending", "", False, None, None
        self.settled.clear()
        self._woken.clear()
        self._life = asyncio.create_task(self._live())

    async def reconnect(self, *, if_failed: bool = False) -> None:
        """If it may not be started, a server that runs is left running."""
        async with self._changing:
            if not if_failed or self.state in ("failed", "needs-auth"):
                await self._host.vet(self.server, True)
                await self._stop()
                self.start()
        await self.settled.wait()

    async def disable(self) -> None:
        async with self._changing:
            await self._stop()
            self.state, self.error, self.catalogue = "disabled", "", catalogue.Catalogue()

    async def aclose(self) -> None:
        await self._stop()
        self.state = "disabled"

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return await self._use(lambda link, progressed: link.call(tool, arguments, progressed))

    async def ask(self, request: "Callable[[Link], Awaitable[T]]") -> T:
        return await self._use(lambda link, _: request(link))

    async def _use(self, request: "Callable[[Link, Callable[[], None]], Awaitable[T]]") -> T:
        """A request is sent once. It may have had its effect, so a failed one is never sent again."""
        await self.reconnect(if_failed=True)
        about, seconds = f"The MCP server {self.server.name}", self.server.call_seconds
        if self.state != "connected" or (link := self._link) is None:
            raise ToolError(f"{about} is not connected. {self.error or 'It is turned off.'}")
        patience = asyncio.timeout(seconds)

        def progressed() -> None:
            with contextlib.suppress(RuntimeError):  # the call has just ended
                patience.reschedule(asyncio.get_running_loop().time() + seconds)

        try:
            async with patience:
                return await request(link, progressed)
        except Exception as error:
            if patience.expired():
                why = f'It gave no answer for {seconds:g} s ("timeout" in its entry, in milliseconds).'
                broken = not await link.is_alive(min(_PING_SECONDS, seconds))
            elif broken := link.is_broken_by(error):
                why = link.explain(error)
            else:
                said = self.server.mask(link.explain(error), for_model=True)
                raise ToolError(f"{about} gave an error: {said}") from None
        if broken and link is self._link:
            self._fail(why)
            why = self.error or why
        raise ToolError(f"{about} failed. {why}\nThe call may have had its effect, and was not repeated.")

    async def _live(self) -> None:
        """The SDK's contexts must be left in the task that entered them."""
        server, host = self.server, self._host
        try:
            if server.fault:
                raise ToolError(server.fault)
            await host.vet(server, False)
            if server.kind == "stdio":
                self._process = ServerProcess(server)
                await self._process.start(host.root, host.inherited)
            links = await in_thread(partial(import_module, "jumar.tools.mcp.link"))
            self._link = link = links.Link(server, self._relist, partial(self._fail, "It closed its output."))
            async with (
                asyncio.timeout(server.start_seconds) as patience,
                link.open(self._process, host.tunnel, host.environ),
            ):
                while not self._leaving:
                    self._woken.clear()
                    patience.reschedule(asyncio.get_running_loop().time() + server.start_seconds)
                    await self._list(link)
                    patience.reschedule(None)
                    await self._woken.wait()
        except TimeoutError:
            self._fail(f"It gave no answer for {server.start_seconds:g} s (MCP_TIMEOUT, in milliseconds).")
        except Exception as error:
            self._fail(self._link.explain(error) if self._link else str(error))
        finally:
            if self._process:
                try:
                    await self._process.aclose()
                except ToolError as error:
                    self._warn(str(error))

    async def _list(self, link: "Link") -> None:
        tools, prompts = await link.tools(), []
        try:
            prompts = await link.prompts()
        except Exception as error:
            if link.is_broken_by(error):
                raise
            self._warn(f"its prompts are left out. {self.server.mask(link.explain(error))}")
        build = partial(catalogue.build, self.server, tools, prompts, link.instructions, link.has_resources)
        earlier, listed = self.catalogue, await in_thread(build)
        if self._leaving:
            return
        self.catalogue, self.state = listed, "connected"
        self.settled.set()
        if new := [caveat for caveat in listed.caveats if caveat not in earlier.caveats]:
            self._warn(f"{'; '.join(new[:10])}{f'; and {len(new) - 10} more' if new[10:] else ''}.")
        if not self._woken.is_set() or listed == earlier:
            self.listed.set()
        if self._woken.is_set() and listed == earlier:
            await asyncio.sleep(_RELIST_SECONDS)  # some announce a change with every listing

    def _relist(self) -> None:
        if not self._leaving:
            self.listed.clear()
            self._woken.set()

    def _settle(self) -> None:
        self.settled.set()
        self.listed.set()

    def _fail(self, why: str) -> None:
        """The first cause is the one that is kept."""
        if self._leaving:
            return
        process, needs_auth = self._process, self._link and self._link.needs_auth
        why = shorten(self.server.mask((process and process.ending) or why), 1_000)
        lines = process.last_lines if process else ""
        self.error = printable(f"{why} Its last lines:\n{lines}" if lines else why)
        self.state, self._leaving = "needs-auth" if needs_auth else "failed", True
        self._woken.set()
        self._settle()
        self._warn(self.error)

    def _warn(self, text: str) -> None:
        self._host.warn(printable(f"The MCP server {self.server.name}: {text}"))

    async def _stop(self) -> None:
        starting, self._leaving = self.state == "pending", True
        self._woken.set()
        if life := self._life:
            try:
                # One that has started gets to end its HTTP session.
                await asyncio.wait([life], timeout=0 if starting else _GOODBYE_SECONDS)
            finally:
                life.cancel()
                self.state = "failed" if self.state in ("pending", "connected") else self.state
                self._settle()
            await asyncio.wait([life])
