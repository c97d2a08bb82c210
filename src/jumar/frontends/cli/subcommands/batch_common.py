"""The flags, task loading and progress output that `jumar batch` and `jumar eval` share."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from jumar.batch.results import TaskResult
from jumar.batch.task_files import TaskList, read_tasks
from jumar.core.types.progress import WarningMessage, Working
from jumar.frontends.flags.parser import Parser
from jumar.frontends.shared.console import Console
from jumar.frontends.shared.signals import handle_signals
from jumar.util.text import pluralize, shorten

T = TypeVar("T")


def add_shared_flags(parser: Parser, default_out: str) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", help=f"where results go; a rerun resumes it (default: {default_out})")
    add("-j", "--jobs", metavar="N", type=int, help="parallel tasks (default: 4; embedded model: 1)")
    add("--mirror", metavar="DIR", help="a directory of SWE-bench repositories, or a URL with {repo}")


def load_tasks(source: str, mirror: str | None, console: Console) -> TaskList:
    listed = read_tasks(source, mirror=mirror)
    for error in listed.errors:
        console.warn(f"Skipped {error}")
    return listed


async def run_until_signal(work: Awaitable[T], stop: Callable[[], None]) -> tuple[T, bool]:
    """Awaits `work`, calling `stop` on a signal. Returns its result, and whether a signal came."""
    interrupted = asyncio.Event()

    def on_signal(_: int) -> None:
        interrupted.set()
        stop()

    handle_signals(on_signal, always_sigint=False)
    return await work, interrupted.is_set()


def outcome(result: TaskResult) -> str:
    return result.verdict if result.status == "finished" else result.status


class TaskPrinter:
    """Prints a line for each task that ends. A notice that many tasks have is shown once."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._shown_notices: set[str] = set()
        self.progress: Working | None = None
        self.skipped = 0

    def show(self, event: TaskResult | Working | WarningMessage) -> None:
        if isinstance(event, WarningMessage):
            self._console.warn(event.text)
        elif isinstance(event, TaskResult):
            self._show_result(event)
        else:
            if self.progress is None and event.done:
                self.skipped = event.done
                self._console.line(f"Skipping {pluralize(event.done, 'finished task')}.")
            self.progress = event

    def _show_result(self, result: TaskResult) -> None:
        assert self.progress
        for notice in result.notices:
            if notice not in self._shown_notices:
                self._shown_notices.add(notice)
                self._console.warn(f"{result.id}: {notice}")
        checked = result.reason in ("done", "check_failed", "unverified")
        why = shorten(" ".join((result.verdict_reason if checked else result.text).split()), 300)
        count = f"[{self.progress.done + 1}/{self.progress.total}]"
        status = outcome(result)
        style = {"verified": "green", "failed": "red", "error": "red"}.get(status, "yellow")
        self._console.line(f"{count} {result.id}: {status}. {why}", style)
