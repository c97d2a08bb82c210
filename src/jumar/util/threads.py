"""Runs blocking code from async code, and async code from blocking code."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but a cancelled call cannot hold up the end of the loop or process.

    The work is abandoned, not stopped: use this only for work that is safe to leave half done.
    """
    return await asyncio.wrap_future(start_thread(work))


def start_thread(work: Callable[[], T]) -> Future[T]:
    """Run `work` in a new thread, which does not hold up the end of the process."""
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
    return future


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from synchronous code. It also works inside a running event loop, which it blocks."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass  # run outside this handler, or the work's errors would be chained to this one
    else:
        return _run_in_new_thread(work)
    return asyncio.run(work)


def _run_in_new_thread(work: Coroutine[Any, Any, T]) -> T:
    started: Future[asyncio.Task[T]] = Future()

    async def run() -> T:
        task = asyncio.create_task(work)
        started.set_result(task)
        return await task

    with ThreadPoolExecutor(1) as thread:
        finished = thread.submit(contextvars.copy_context().run, asyncio.run, run())
        try:
            return finished.result()
        except KeyboardInterrupt:  # for example, from a notebook's stop button
            with contextlib.suppress(RuntimeError):  # the loop has just ended
                started.result().get_loop().call_soon_threadsafe(started.result().cancel)
            raise
