"""A run as server-sent events. Journal events come from the store alone, so none is lost or doubled."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable

import msgspec

from jumar.checkpoints.stores import Stores
from jumar.core.events import BaseEvent, Event
from jumar.core.types.progress import CommandOutput, Progress, Retrying, TextDelta, ThinkingDelta, Working
from jumar.frontends.service.config import MAX_STREAMS
from jumar.frontends.service.errors import Refusal
from jumar.frontends.service.reconcile import journal_of
from jumar.frontends.service.schemas import RunView
from jumar.util.text import replace_surrogates

_QUIET_SECONDS = 15
_MOST_PROGRESS = 2000
PROGRESS_KINDS: dict[type, str] = {
    TextDelta: "text",
    ThinkingDelta: "thinking",
    Retrying: "retrying",
    Working: "working",
    CommandOutput: "output",
}


class _Follower:
    def __init__(self) -> None:
        self.woken = asyncio.Event()
        self.behind = True
        self.progress: deque[Progress] = deque(maxlen=_MOST_PROGRESS)


class Feeds:
    def __init__(self, stores: Stores, view_of: Callable[[str], RunView]) -> None:
        self._stores, self._view_of = stores, view_of
        self._followers: dict[str, set[_Follower]] = {}
        self._closed = False

    def tell(self, id: str, news: Event | Progress | None = None) -> None:
        """With no news, the run's record has changed."""
        for follower in self._followers.get(id, ()):
            if news is None or isinstance(news, BaseEvent):
                follower.behind = True
                follower.progress.clear()  # the journal has the whole of it now
            elif type(news) in PROGRESS_KINDS:
                follower.progress.append(news)
            follower.woken.set()

    def close(self) -> None:
        self._closed = True
        for id in self._followers:
            self.tell(id)

    def require_room(self) -> None:
        if sum(map(len, self._followers.values())) >= MAX_STREAMS:
            raise Refusal("too_many", f"{MAX_STREAMS} streams are open. Close some.", {"retry-after": "5"})

    async def follow(self, id: str, after: int) -> AsyncIterator[bytes]:
        """Until the run is paused or has ended."""
        follower, shown = _Follower(), None
        self._followers.setdefault(id, set()).add(follower)
        try:
            while not self._closed:
                follower.woken.clear()
                frames, rests = [], False
                if follower.behind:
                    follower.behind, view = False, self._view_of(id)
                    for event in journal_of(self._stores, id, after):
                        frames.append(_event_frame(event))
                        after = event.id
                    if view != shown:
                        frames.append(b"event: status\ndata: %b\n\n" % view.model_dump_json().encode())
                    shown, rests = view, view.status in ("paused", "ended")
                while follower.progress:
                    frames.append(_progress_frame(follower.progress.popleft()))
                yield b"".join(frames) or b": waiting\n\n"
                if rests:
                    return
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_QUIET_SECONDS):
                        await follower.woken.wait()
        finally:
            self._followers[id].discard(follower)
            if not self._followers[id]:
                del self._followers[id]


def _event_frame(event: Event) -> bytes:
    kind = str(event.__struct_config__.tag).encode()
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (event.id, kind, msgspec.json.encode(event))


def _progress_frame(progress: Progress) -> bytes:
    data = {"kind": PROGRESS_KINDS[type(progress)], **replace_surrogates(msgspec.structs.asdict(progress))}
    return b"event: progress\ndata: %b\n\n" % msgspec.json.encode(data)
