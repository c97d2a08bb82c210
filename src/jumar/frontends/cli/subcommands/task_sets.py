"""What `jumar batch` and `jumar eval` share."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

from jumar.batch.reading import TaskList, read_tasks
from jumar.batch.results import Result
from jumar.core.types.progress import WarningMessage, Working
from jumar.frontends.flags.parser import Parser
from jumar.frontends.shared.console import Console
from jumar.util.text import pluralize, shorten

T = TypeVar("T")


def add_shared_flags(parser: Parser, usual_out: str) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", help=f"where results go; a rerun skips those finished there ({usual_out})")
    add("-j", "--jobs", metavar="N", type=int, help="tasks at once (4; with the embedded model, 1)")
    add("--mirror", metavar="DIR", help="a folder of SWE-bench's repositories, or an address with {repo}")


def read_and_report(source: str, mirror: str | None, console: Console) -> TaskList:
    listed = read_tasks(source, mirror=mirror)
    for fault in listed.faults:
        console.line(f"! Skipped {fault}", "yellow")
    return listed


async def stoppable(work: Awaitable[T], stop: Callable[[], None]) -> tuple[T, bool]:
    """Returns also whether a signal stopped it."""
    interrupted = asyncio.Event()

    def on_signal() -> None:
        interrupted.set()
        stop()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
    return await work, interrupted.is_set()


def outcome(result: Result) -> str:
    return result.verdict if result.status == "finished" else result.status


class TaskLines:
    """A line for each task that ends. A notice that many tasks have is shown once."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._said: set[str] = set()
        self.progress: Working | None = None
        self.skipped = 0

    def show(self, news: Result | Working | WarningMessage) -> None:
        if isinstance(news, WarningMessage):
            self._console.line(f"! {news.text}", "yellow")
        elif isinstance(news, Result):
            self._show_result(news)
        else:
            if self.progress is None and news.done:
                self.skipped = news.done
                self._console.line(f"Skipping {pluralize(news.done, 'finished task')}.")
            self.progress = news

    def _show_result(self, result: Result) -> None:
        assert self.progress
        for notice in result.notices:
            if notice not in self._said:
                self._said.add(notice)
                self._console.line(f"! {result.id}: {notice}", "yellow")
        checked = result.reason in ("done", "check_failed", "unverified")
        why = shorten(" ".join((result.verdict_reason if checked else result.text).split()), 300)
        count, word = f"[{self.progress.done + 1}/{self.progress.total}]", outcome(result)
        style = {"verified": "green", "failed": "red", "error": "red"}.get(word, "yellow")
        self._console.line(f"{count} {result.id}: {word}. {why}", style)
