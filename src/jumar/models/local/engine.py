"""The client for llama.cpp's server in a worker process: tokens in, text out."""

import contextlib
import json
import re
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any

import httpx2
from msgspec import Struct

from jumar.core.protocols.model import StopReason
from jumar.core.types.messages import Usage
from jumar.core.types.progress import Emit, Working
from jumar.models.json_parsing import load_event
from jumar.models.local.jobs import LoadedModel, ServeJob
from jumar.models.local.worker_process import WorkerProcess
from jumar.models.sse import EventSplitter
from jumar.util.errors import ModelError, UsageError
from jumar.util.http import async_client, async_transport
from jumar.util.text import replace_surrogates, shorten

_URL = "http://localhost"  # a placeholder: requests go to a Unix socket

ChatTurns = list[tuple[str, str]]
"""Each turn's role and text."""


class Completion(Struct):
    """What the engine wrote after a prompt."""

    text: str = ""
    stop: StopReason = "end"
    logprobs: list[float] = []
    """Those of its tokens, if `n_probs` was set. Tokens that were guessed ahead show 0."""

    def add(self, event: dict[str, Any]) -> None:
        self.text += event["content"]
        if not event["stop"]:
            self.logprobs += [one["logprob"] for one in event.get("completion_probabilities", ())]
        elif event["stop_type"] == "limit":
            self.stop = "length"


class LocalEngine:
    """Runs one model, one call at a time. After a crash or a stop, `start` loads the model again."""

    def __init__(self, path: Path, environ: Mapping[str, str]) -> None:
        self._path = path
        self._environ = environ
        self._running: tuple[WorkerProcess, httpx2.AsyncClient] | None = None
        self._special = re.compile("(?!)")

    @property
    def alive(self) -> bool:
        return self._running is not None and self._running[0].alive

    async def start(self, emit: Emit) -> LoadedModel:
        await self.stop()
        worker = await WorkerProcess.start(self._environ)
        job = ServeJob(str(self._path), str(worker.directory / "engine.sock"), secrets.token_hex(32))
        try:
            loaded: LoadedModel = await worker.run(job, LoadedModel, emit)
        except UsageError as error:
            await worker.stop()
            raise UsageError(f"{error}{worker.log_tail()}") from None
        except BaseException:
            await worker.stop()
            raise
        transport = async_transport({}, "http", None, uds=job.socket)
        headers = {"authorization": f"Bearer {job.key}", "connection": "close"}
        client = async_client({}, _URL, base_url=_URL, transport=transport, headers=headers)
        self._running = worker, client
        if tokens := [token for token in loaded.special_tokens if len(token) > 1 and token.strip()]:
            self._special = re.compile(f"(?=(?:{'|'.join(map(re.escape, tokens))})).", re.DOTALL)
        return loaded

    async def stop(self) -> None:
        if self._running:
            worker, client = self._running
            self._running = None
            await worker.stop()
            await client.aclose()

    async def parameter_count(self) -> int:
        return int((await self._call("/v1/models"))["data"][0]["meta"]["n_params"])

    async def prompt(self, chat: ChatTurns, prefill: str) -> list[int]:
        """The chat in the model's template, followed by exactly `prefill`.

        Where text spells a special token, it is tokenised in two pieces, and so stays text.
        """
        separator = secrets.token_hex(16)

        def mark(text: str) -> str:
            return self._special.sub(lambda match: match[0] + separator, replace_surrogates(text))

        messages = [{"role": role, "content": mark(text)} for role, text in chat]
        body = {"messages": messages, "chat_template_kwargs": {"enable_thinking": False}}
        text = (await self._call("/apply-template", body))["prompt"] + mark(prefill)
        return await self.tokenize(text.split(separator))

    async def tokenize(self, pieces: list[str]) -> list[int]:
        body = {"content": pieces, "add_special": True, "parse_special": True}
        return list((await self._call("/tokenize", body))["tokens"])

    async def complete(
        self,
        prompt: list[int],
        options: dict[str, Any],
        emit: Emit,
        write: Callable[[str], None] | None = None,
        count: int = 1,
    ) -> tuple[list[Completion], Usage]:
        """Continue the prompt `count` times in one batch, which holds at most `SLOTS`."""
        body = {"prompt": prompt, "stream": True, "cache_prompt": True, "return_progress": True, **options}
        # Always the first slot, or a request that follows a cancelled one would start afresh in another.
        body |= {"id_slot": 0, "n_cmpl": count}
        completions = [Completion() for _ in range(count)]
        unfinished, written, cached = count, 0, 0
        writing = False
        try:
            async with self._request("/completion", body) as response:
                async for event in _events(response):
                    if "error" in event:
                        raise ModelError("server", f"The embedded engine failed: {_message(event)}")
                    if progress := event.get("prompt_progress"):
                        known = progress["cache"]
                        emit(Working("Reading", progress["processed"] - known, progress["total"] - known))
                        continue
                    writing = True
                    completions[event["index"]].add(event)
                    if write and event["content"]:
                        write(event["content"])
                    if not event["stop"]:
                        continue
                    if event["index"] == 0:
                        cached = event["timings"]["cache_n"]
                    written += event["tokens_predicted"]
                    unfinished -= 1
                    if not unfinished:
                        return completions, Usage(len(prompt) - cached, written, cache_read=cached)
            raise ModelError("protocol", "The embedded engine ended its reply early. Try again.")
        except BaseException as error:
            # Closing the connection stops generation at the next token, but not the reading of a prompt.
            if not writing and not isinstance(error, ModelError):
                await self.stop()
            raise

    async def _call(self, route: str, body: dict[str, Any] | None = None) -> Any:
        async with self._request(route, body) as response:
            return json.loads(await response.aread())

    @contextlib.asynccontextmanager
    async def _request(self, route: str, body: dict[str, Any] | None) -> AsyncIterator[httpx2.Response]:
        if self._running is None:
            raise ModelError("server", "The embedded engine was closed.")
        worker, client = self._running
        try:
            async with client.stream("POST" if body else "GET", route, json=body) as response:
                if response.is_error:
                    message = _message(json.loads(await response.aread()))
                    raise ModelError("bad_request", f"The embedded engine refused the request: {message}")
                yield response
        except httpx2.TransportError:
            raise await worker.crash() from None


async def _events(response: httpx2.Response) -> AsyncIterator[dict[str, Any]]:
    splitter = EventSplitter()
    async for data in response.aiter_bytes():
        for event in splitter.feed(data):
            if event.startswith(b"{"):
                yield load_event(event)


def _message(body: dict[str, Any]) -> str:
    return shorten(str(body.get("error", {}).get("message", body)), 500)
