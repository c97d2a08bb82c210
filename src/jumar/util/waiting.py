"""A timeout that does not blame a task for the time in which jumar itself was suspended."""

import asyncio
import time
from collections.abc import Collection
from typing import Any

_MAX_CATCH_UP_SECONDS = 2.0


async def wait_for_any(tasks: Collection["asyncio.Future[Any]"], seconds: float) -> bool:
    """Wait for one of the tasks to finish, and return False on timeout. None of them is cancelled.

    After Ctrl-Z or SIGSTOP, the timer fires before the event loop has read what happened meanwhile. So a
    wait that ends late goes on for as long again, up to two seconds.
    """
    deadline = time.monotonic() + seconds
    done, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    if not done:
        catch_up = min(time.monotonic() - deadline, _MAX_CATCH_UP_SECONDS)
        done, _ = await asyncio.wait(tasks, timeout=catch_up, return_when=asyncio.FIRST_COMPLETED)
    return bool(done)
