"""`jumar batch`: runs many tasks. `jumar eval` shares its flags, task loading and progress output."""

import asyncio
import contextlib
import json
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from jumar.batch.batch import Batch
from jumar.batch.results import VERSION, TaskResult
from jumar.batch.task_files import TaskList, read_tasks, results_dir
from jumar.core.types.checks import verdict_headline
from jumar.core.types.progress import WarningMessage, Working
from jumar.core.usage import Spent, format_cost
from jumar.frontends.flags.parser import Parser, parse, reject_single_run_flags
from jumar.frontends.flags.to_config import config_from_flags
from jumar.frontends.shared.console import Console
from jumar.frontends.shared.signals import handle_signals
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated, pluralize, shorten

_BAR_WIDTH = 24
T = TypeVar("T")


def main(argv: list[str], command: str = "batch") -> int:
    own, flags = _parse(argv, command)
    console = Console(sys.stderr)
    options = config_from_flags(flags, console, fix=own.fix)
    listed = load_tasks(flags.prompt, own.mirror, console)
    out = Path(own.out or results_dir(flags.prompt, "results"))
    budget = own.total_budget_usd
    with contextlib.ExitStack() as stack:
        engine = None
        jobs = own.jobs
        if own.engine == "ray":
            from jumar.batch.ray_engine import connect

            engine = stack.enter_context(connect(own.address, options))
            jobs = engine.default_jobs() if jobs is None else jobs
        batch = Batch(listed.tasks, options, out, jobs=jobs, budget_usd=budget, engine=engine, yes=flags.yes)
        stack.callback(console.end_line)
        printer = TaskPrinter(console)

        def show(event: TaskResult | Working | WarningMessage) -> None:
            printer.show(event)
            printer.show_bar(batch.spent)

        results, interrupted = asyncio.run(run_until_signal(batch.run(show), batch.stop))
    counts = Counter(map(_outcome, results))
    counts.update({"not begun": len(listed.tasks) - len(results), "unreadable": len(listed.errors)})
    if flags.output_format == "json":
        summary = {"type": "batch", "version": VERSION, "counts": +counts, "spent_usd": batch.spent}
        summary["evidence"] = _evidence_counts(results)
        print(json.dumps(summary | {"results": str(out.absolute() / "results.jsonl")}))
    else:
        _print_summary(+counts, results, batch.spent, budget, out)
    done = not listed.errors and sum(result.reason == "done" for result in results) == len(listed.tasks)
    if interrupted:
        return 130
    return 0 if done else 1


def build_parser(command: str) -> Parser:
    parser = Parser(
        f"jumar {command}",
        "jumar batch TASKS [options]",
        "Run many tasks, each in its own copy and sandbox. TASKS is JSON Lines, a SWE-bench file, "
        "or a directory of task directories.",
        "The flags of a single run (see jumar --help) apply to each task.",
        allow_abbrev=False,
    )
    add_shared_flags(parser, "TASKS-results")
    add = parser.add_argument
    add("--total-budget-usd", metavar="N", type=float, help="the cost limit for all runs into --out")
    add("--fix", action="store_true", help="work as `jumar fix` does")
    add("--engine", choices=["local", "ray"], default="local", help="where tasks run (default: local)")
    add("--address", metavar="HOST:PORT", help="a Ray cluster's head (default: RAY_ADDRESS, or this machine)")
    return parser


def _parse(argv: list[str], command: str) -> tuple[Namespace, Namespace]:
    """Returns this command's own flags, and the flags of a run."""
    own, rest = build_parser(command).parse_known_args(argv)
    flags = parse(["--print", *rest])
    if not flags.prompt:
        raise UsageError("Name the tasks: jumar batch TASKS. See jumar batch --help.")
    if len(flags.words) > 1:
        raise UsageError(
            f"jumar batch takes one file or directory of tasks, and got {join_truncated(flags.words)}."
        )
    if own.address and own.engine != "ray":
        raise UsageError("--address names a Ray cluster. Add --engine ray.")
    reject_single_run_flags(flags, "batch", prints_json=True)
    return own, flags


def _print_summary(
    counts: Counter[str], results: list[TaskResult], spent: float, budget: float | None, out: Path
) -> None:
    console = Console(sys.stdout)
    used = sum((Spent(result.model_calls, result.usage, result.cost) for result in results), Spent())
    console.line("Tasks    " + ", ".join(f"{count} {name}" for name, count in counts.most_common()))
    if levels := _evidence_counts(results):
        console.line("Evidence " + ", ".join(f"{count} {level}" for level, count in levels.most_common()))
    console.line(f"Used     {used}")
    if used.cost is not None and spent - used.cost > 1e-6:
        console.line(f"Spent    {format_cost(spent)}, with work that was cut off or redone")
    console.line(f"Results  {out / 'results.jsonl'}")
    if counts.keys() & {"error", "stopped", "not begun"}:
        how = "with a higher --total-budget-usd" if budget and spent >= budget else "again"
        console.line(f"Run the same command {how} to continue the unfinished tasks.")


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


def _outcome(result: TaskResult) -> str:
    if result.status != "finished":
        return result.status
    return "below required" if result.verdict == "verified" and not result.meets_require else result.verdict


def _evidence_counts(results: list[TaskResult]) -> Counter[str]:
    """Counts the levels of evidence of the tasks whose verdict is `verified`."""
    passed = [result for result in results if (result.status, result.verdict) == ("finished", "verified")]
    return Counter(result.evidence.level for result in passed if result.evidence)


class TaskPrinter:
    """Prints a line for each task that ends. A notice that many tasks have is shown once."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._shown_notices: set[str] = set()
        self.progress: Working | None = None
        self._skipped = 0
        self._began = time.monotonic()

    def show(self, event: TaskResult | Working | WarningMessage) -> None:
        if isinstance(event, WarningMessage):
            self._console.warn(event.text)
        elif isinstance(event, TaskResult):
            self._show_result(event)
        else:
            if self.progress is None and event.done:
                self._skipped = event.done
                self._console.line(f"Skipping {pluralize(event.done, 'finished task')}.")
            self.progress = event

    def show_bar(self, spent: float) -> None:
        """Draws a progress bar, if the console is a terminal."""
        if not (self._console.is_terminal and self.progress and self.progress.total):
            return
        done, total = self.progress.done, self.progress.total
        bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, ".")
        text = f"[{bar}] {done}/{total}, {format_cost(spent)}"
        if done != self._skipped:
            left = (time.monotonic() - self._began) * (total - done) / (done - self._skipped)
            text += f", about {left / 60:.0f} min left" if left > 90 else f", about {left:.0f} s left"
        self._console.status(text)

    def _show_result(self, result: TaskResult) -> None:
        assert self.progress
        for notice in result.notices:
            if notice not in self._shown_notices:
                self._shown_notices.add(notice)
                self._console.warn(f"{result.id}: {notice}")
        checked = result.reason in ("done", "check_failed", "unverified")
        why = shorten(" ".join((result.verdict_reason if checked else result.text).split()), 300)
        count = f"[{self.progress.done + 1}/{self.progress.total}]"
        status = _outcome(result)
        style = "red" if status in ("failed", "error") else "yellow"
        if status == "verified" and result.evidence:
            status = verdict_headline(result.verdict, result.evidence.level)
            style = "green" if result.evidence.level == "proven" else "yellow"
        self._console.line(f"{count} {result.id}: {status}. {why}", style)
