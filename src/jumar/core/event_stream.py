"""Passing a run's news on to a program: as an async stream, or to a listener that may fail."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any, TypeVar

from jumar.core.events import Event
from jumar.core.log import Listener
from jumar.core.types.progress import Progress

T = TypeVar("T")


async def stream_events(
    run: Callable[[Listener], Coroutine[Any, Any, T]],
) -> AsyncGenerator[Event | Progress | T, None]:
    """The news, and last the result. Closing it early cancels the run, and waits for its end."""
    news: asyncio.Queue[Event | Progress | None] = asyncio.Queue()
    running = asyncio.create_task(run(news.put_nowait))
    running.add_done_callback(lambda _: news.put_nowait(None))
    try:
        while (item := await news.get()) is not None:
            yield item
        yield running.result()
    finally:
        running.cancel()
        await asyncio.wait([running])


async def run_with_listener(
    listener: Listener | None, run: Callable[[Listener], Coroutine[Any, Any, T]]
) -> T:
    """What the listener raises interrupts the run and is then raised here. It is never a tool's fault."""
    failures: list[Exception] = []

    def hear(news: Event | Progress) -> None:
        try:
            if listener and not failures:
                listener(news)
        except Exception as error:
            if running.done():
                raise
            failures.append(error)
            running.cancel()

    running = asyncio.create_task(run(hear))
    try:
        return await running
    finally:
        if failures:
            raise failures[0] from failures[0].__cause__
