"""Timeouts that do not count the time in which a person is being asked, or jumar itself is suspended."""

import asyncio
import contextlib
import math
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from typing import Any, Self

_MAX_CATCH_UP_SECONDS = 2.0
_CLOCK: ContextVar["WorkClock | None"] = ContextVar("jumar_work_clock", default=None)


class WorkClock:
    """Stops and restarts a session's timeouts. A session that runs inside another stops that one's too."""

    def __init__(self) -> None:
        self._outer = _CLOCK.get()
        self.pauses = 0
        self.timeouts: set[WorkTimeout] = set()

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        """Make the timeouts in the block, and in the tasks that it starts, follow this clock."""
        return _using(self)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the timeouts while the block runs. Those that the block itself starts run in real time."""
        self._add_pauses(1)
        try:
            with _using(None):
                yield
        finally:
            self._add_pauses(-1)

    def _add_pauses(self, count: int) -> None:
        self.pauses += count
        for timeout in self.timeouts:
            timeout.restart(timeout.seconds_left())
        if self._outer:
            self._outer._add_pauses(count)


class WorkTimeout:
    """Like `asyncio.timeout`, but it stands still while the clock that is in use is paused."""

    def __init__(self, seconds: float | None) -> None:
        self._clock = _CLOCK.get() or WorkClock()
        self._timeout = asyncio.timeout(None)
        self._seconds_left = math.inf if seconds is None else seconds

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._clock.timeouts.add(self)
        self.restart(self._seconds_left)
        return self

    async def __aexit__(self, *error: Any) -> None:
        self._clock.timeouts.discard(self)
        await self._timeout.__aexit__(*error)

    def expired(self) -> bool:
        return self._timeout.expired()

    def restart(self, seconds: float) -> None:
        """Allow this many seconds from now. It does nothing once the block has ended or timed out."""
        if self.expired() or self not in self._clock.timeouts:
            return
        self._seconds_left = seconds
        if seconds == math.inf or self._clock.pauses:
            self._timeout.reschedule(None)
        else:
            self._timeout.reschedule(asyncio.get_running_loop().time() + seconds)

    def seconds_left(self) -> float:
        """It is negative past the deadline, and infinite if there is no limit."""
        deadline = self._timeout.when()
        return self._seconds_left if deadline is None else deadline - asyncio.get_running_loop().time()


def seconds_left() -> float:
    """The seconds until the session's next `WorkTimeout` expires, or infinity if it has none."""
    clock = _CLOCK.get()
    timeouts = clock.timeouts if clock else ()
    return min((timeout.seconds_left() for timeout in timeouts), default=math.inf)


@contextlib.contextmanager
def _using(clock: WorkClock | None) -> Iterator[None]:
    token = _CLOCK.set(clock)
    try:
        yield
    finally:
        _CLOCK.reset(token)


async def wait_for_any(tasks: Collection["asyncio.Future[Any]"], seconds: float) -> bool:
    """Wait for one of the tasks to finish, and return False on timeout. None of them is cancelled.

    After Ctrl-Z or SIGSTOP, the timer fires before the event loop has read what happened meanwhile. So a
    wait that ends late goes on for as long again, up to two seconds.
    """
    timeout = WorkTimeout(seconds)
    with contextlib.suppress(TimeoutError):
        async with timeout:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return True
    catch_up = min(-timeout.seconds_left(), _MAX_CATCH_UP_SECONDS)
    done, _ = await asyncio.wait(tasks, timeout=catch_up, return_when=asyncio.FIRST_COMPLETED)
    return bool(done)
