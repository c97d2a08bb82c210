"""Delivers a run's events to the calling program, as an async stream or through its listener."""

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
    """Yield the run's events and then its result. Closing early cancels the run and waits for it."""
    queue: asyncio.Queue[Event | Progress | None] = asyncio.Queue()
    running = asyncio.create_task(run(queue.put_nowait))
    running.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while (item := await queue.get()) is not None:
            yield item
        yield running.result()
    finally:
        running.cancel()
        await asyncio.wait([running])


async def run_with_listener(
    listener: Listener | None, run: Callable[[Listener], Coroutine[Any, Any, T]]
) -> T:
    """Run with a listener that may raise. Its error cancels the run and is raised here.

    Otherwise the error could surface inside a tool call and be reported as that tool's failure.
    """
    failures: list[Exception] = []

    def on_event(event: Event | Progress) -> None:
        try:
            if listener and not failures:
                listener(event)
        except Exception as error:
            if running.done():
                raise
            failures.append(error)
            running.cancel()

    running = asyncio.create_task(run(on_event))
    try:
        return await running
    finally:
        if failures:
            raise failures[0] from failures[0].__cause__
