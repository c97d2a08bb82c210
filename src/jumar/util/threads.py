"""Blocking work beside the event loop."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but a cancelled call cannot hold up the end of the loop or process.

    The work is abandoned, not stopped: use this only for work that is safe to leave half done.
    """
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            # The loop may have closed by the time the result is handed over.
            with contextlib.suppress(RuntimeError):
                try:
                    result = work()
                except BaseException as error:
                    future.set_exception(error)
                else:
                    future.set_result(result)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """For code that is not async. It also works inside a running event loop, which it holds up."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass  # the work starts outside this handler, or its errors would name this one as their context
    else:
        return _on_a_loop_of_its_own(work)
    return asyncio.run(work)


def _on_a_loop_of_its_own(work: Coroutine[Any, Any, T]) -> T:
    from concurrent.futures import ThreadPoolExecutor

    begun: Future[asyncio.Task[T]] = Future()

    async def run() -> T:
        begun.set_result(task := asyncio.create_task(work))
        return await task

    with ThreadPoolExecutor(1) as thread:
        ended = thread.submit(contextvars.copy_context().run, asyncio.run, run())
        try:
            return ended.result()
        except KeyboardInterrupt:  # as a notebook's stop button raises it
            with contextlib.suppress(RuntimeError):  # the loop has just ended
                begun.result().get_loop().call_soon_threadsafe(begun.result().cancel)
            raise
