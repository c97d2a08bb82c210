"""A run that tells a listener its news, as an async stream."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any, TypeVar

from jumar.core.events import Event
from jumar.core.log import Listener
from jumar.core.progress import Progress

T = TypeVar("T")


async def relay(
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
