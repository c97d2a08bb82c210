"""`jumar batch`: runs many tasks, and prints a summary."""

import asyncio
import contextlib
import json
import sys
import time
from argparse import Namespace
from collections import Counter
from pathlib import Path

from jumar.batch.batch import Batch
from jumar.batch.results import VERSION, TaskResult
from jumar.batch.task_files import results_dir
from jumar.core.types.progress import WarningMessage, Working
from jumar.core.usage import Spent, format_cost
from jumar.frontends.cli.subcommands.batch_common import (
    TaskPrinter,
    add_shared_flags,
    load_tasks,
    outcome,
    run_until_signal,
)
from jumar.frontends.flags.parser import Parser, parse, reject_single_run_flags
from jumar.frontends.flags.to_config import config_from_flags
from jumar.frontends.shared.console import Console
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated

_BAR_WIDTH = 24


def main(argv: list[str], command: str = "batch") -> int:
    own, flags = _parse(argv, command)
    console = Console(sys.stderr)
    options = config_from_flags(flags, console, fix=own.fix)
    listed = load_tasks(flags.prompt, own.mirror, console)
    out = Path(own.out or results_dir(flags.prompt, "results"))
    with contextlib.ExitStack() as stack:
        engine = None
        jobs = own.jobs
        if own.engine == "ray":
            from jumar.batch.ray_engine import connect

            engine = stack.enter_context(connect(own.address, options))
            jobs = engine.default_jobs() if jobs is None else jobs
        batch = Batch(
            listed.tasks,
            options,
            out,
            jobs=jobs,
            budget_usd=own.total_budget_usd,
            engine=engine,
            yes=flags.yes,
        )
        stack.callback(console.end_line)
        results, interrupted = asyncio.run(
            run_until_signal(batch.run(_BatchProgress(console, batch).show), batch.stop)
        )
    counts = Counter(map(outcome, results))
    counts.update({"not begun": len(listed.tasks) - len(results), "unreadable": len(listed.errors)})
    _print_summary(+counts, results, batch.spent, out, as_json=flags.output_format == "json")
    if flags.output_format != "json" and (+counts).keys() & {"error", "stopped", "not begun"}:
        spent = own.total_budget_usd and batch.spent >= own.total_budget_usd
        how = "with a higher --total-budget-usd" if spent else "again"
        Console(sys.stdout).line(f"Run the same command {how} to continue the unfinished tasks.")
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


class _BatchProgress:
    """Prints each task's result, and on a terminal a progress bar."""

    def __init__(self, console: Console, batch: Batch) -> None:
        self._console = console
        self._batch = batch
        self._printer = TaskPrinter(console)
        self._began = time.monotonic()

    def show(self, event: TaskResult | Working | WarningMessage) -> None:
        self._printer.show(event)
        progress = self._printer.progress
        if self._console.is_terminal and progress and progress.total:
            self._console.status(self._bar(progress.done, progress.total, self._printer.skipped))

    def _bar(self, done: int, total: int, skipped: int) -> str:
        bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, ".")
        text = f"[{bar}] {done}/{total}, {format_cost(self._batch.spent)}"
        if done == skipped:
            return text
        left = (time.monotonic() - self._began) * (total - done) / (done - skipped)
        return f"{text}, about {left / 60:.0f} min left" if left > 90 else f"{text}, about {left:.0f} s left"


def _print_summary(
    counts: Counter[str], results: list[TaskResult], spent: float, out: Path, *, as_json: bool
) -> None:
    if as_json:
        summary = {"type": "batch", "version": VERSION, "counts": counts, "spent_usd": spent}
        print(json.dumps(summary | {"results": str(out.absolute() / "results.jsonl")}))
        return
    console = Console(sys.stdout)
    used = sum((Spent(result.model_calls, result.usage, result.cost) for result in results), Spent())
    console.line("Tasks    " + ", ".join(f"{count} {name}" for name, count in counts.most_common()))
    console.line(f"Used     {used}")
    if used.cost is not None and spent - used.cost > 1e-6:
        console.line(f"Spent    {format_cost(spent)}, with work that was cut off or redone")
    console.line(f"Results  {out / 'results.jsonl'}")
