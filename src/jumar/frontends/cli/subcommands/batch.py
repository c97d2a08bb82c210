"""`jumar batch`."""

import asyncio
import contextlib
import json
import sys
import time
from argparse import Namespace
from collections import Counter
from pathlib import Path

from jumar.batch.batch import Batch
from jumar.batch.reading import results_folder
from jumar.batch.results import VERSION, Result
from jumar.core.types.progress import WarningMessage, Working
from jumar.core.usage import Spent, dollars
from jumar.frontends.cli.subcommands.task_sets import (
    TaskLines,
    add_shared_flags,
    outcome,
    read_and_report,
    stoppable,
)
from jumar.frontends.flags.parser import Parser, parse, refuse_needless
from jumar.frontends.flags.to_config import options_from
from jumar.frontends.shared.console import Console
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated

_BAR = 24


def main(argv: list[str]) -> int:
    own, flags = _parse(argv)
    console = Console(sys.stderr)
    options = options_from(flags, console, fix=own.fix)
    listed = read_and_report(flags.prompt, own.mirror, console)
    out = Path(own.out or results_folder(flags.prompt, "results"))
    with contextlib.ExitStack() as stack:
        engine, jobs = None, own.jobs
        if own.engine == "ray":
            from jumar.batch.ray_engine import connect

            engine = stack.enter_context(connect(own.address, options))
            jobs = engine.usual_jobs() if jobs is None else jobs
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
        results, interrupted = asyncio.run(stoppable(batch.run(_View(console, batch).show), batch.stop))
    counts = Counter(map(outcome, results))
    counts.update({"not begun": len(listed.tasks) - len(results), "unreadable": len(listed.faults)})
    _print_summary(+counts, results, batch.spent, out, as_json=flags.output_format == "json")
    if flags.output_format != "json" and (+counts).keys() & {"error", "stopped", "not begun"}:
        spent = own.total_budget_usd and batch.spent >= own.total_budget_usd
        how = "with a higher --total-budget-usd" if spent else "again"
        Console(sys.stdout).line(f"Run the same command {how} to go on with those that are not finished.")
    done = not listed.faults and sum(result.reason == "done" for result in results) == len(listed.tasks)
    return 130 if interrupted else 0 if done else 1


def _parse(argv: list[str]) -> tuple[Namespace, Namespace]:
    parser = Parser(
        "jumar batch",
        "jumar batch TASKS [options]",
        "Run many tasks, each in its own copy and sandbox. TASKS is JSON Lines, a SWE-bench file, "
        "or a folder of task folders.",
        "The flags of a single run (see jumar --help) apply to each task.",
        allow_abbrev=False,
    )
    add_shared_flags(parser, "TASKS-results")
    add = parser.add_argument
    add("--total-budget-usd", metavar="N", type=float, help="for all runs into that folder")
    add("--fix", action="store_true", help="work as `jumar fix` does")
    add("--engine", choices=["local", "ray"], default="local")
    add(
        "--address",
        metavar="HOST:PORT",
        help="a running Ray cluster's head (RAY_ADDRESS, or the one on this machine)",
    )
    own, rest = parser.parse_known_args(argv)
    flags = parse(["--print", *rest])
    if not flags.prompt:
        raise UsageError("Name the tasks: jumar batch TASKS. See jumar batch --help.")
    if len(flags.words) > 1:
        raise UsageError(
            f"jumar batch takes one file or folder of tasks, and got {join_truncated(flags.words)}."
        )
    if own.address and own.engine != "ray":
        raise UsageError("--address names a Ray cluster. Add --engine ray.")
    refuse_needless(flags, "batch", prints_result=True)
    return own, flags


class _View:
    """With a progress bar, on a terminal."""

    def __init__(self, console: Console, batch: Batch) -> None:
        self._console, self._batch, self._lines = console, batch, TaskLines(console)
        self._began = time.monotonic()

    def show(self, news: Result | Working | WarningMessage) -> None:
        self._lines.show(news)
        if self._console.is_terminal and (progress := self._lines.progress) and progress.total:
            self._console.status(self._bar(progress.done, progress.total, self._lines.skipped))

    def _bar(self, done: int, total: int, skipped: int) -> str:
        text = f"[{'#' * (_BAR * done // total):.<{_BAR}}] {done}/{total}, {dollars(self._batch.spent)}"
        if done == skipped:
            return text
        left = (time.monotonic() - self._began) * (total - done) / (done - skipped)
        return f"{text}, about {left / 60:.0f} min left" if left > 90 else f"{text}, about {left:.0f} s left"


def _print_summary(
    counts: Counter[str], results: list[Result], spent: float, out: Path, *, as_json: bool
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
        console.line(f"Spent    {dollars(spent)}, with work that was cut off or redone")
    console.line(f"Results  {out / 'results.jsonl'}")
