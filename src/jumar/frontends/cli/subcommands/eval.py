"""`jumar eval`."""

import asyncio
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jumar.batch.evaluation.configurations import configuration
from jumar.batch.evaluation.evaluation import Evaluation, Round
from jumar.batch.evaluation.table import table
from jumar.batch.reading import results_folder
from jumar.batch.results import Result
from jumar.batch.tasks import Task
from jumar.core.types.progress import WarningMessage, Working
from jumar.frontends.cli.subcommands.task_sets import TaskLines, add_shared_flags, read_and_report, stoppable
from jumar.frontends.flags.parser import Parser, parse, refuse_needless
from jumar.frontends.flags.to_config import options_from
from jumar.frontends.shared.console import Console
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated

_USUAL_SECONDS = 300


def main(argv: list[str]) -> int:
    own, flags = _parse(argv)
    console = Console(sys.stderr)
    seconds = _USUAL_SECONDS if flags.max_seconds is None else flags.max_seconds
    # A check that hangs must leave time for the work.
    timeout = seconds / 4 if flags.check_timeout is None else flags.check_timeout
    options = options_from(flags, console, max_seconds=seconds, check_timeout=timeout)
    configurations = [configuration(text, options) for text in own.config or ["guided"]]
    listed = read_and_report(flags.prompt, own.mirror, console)
    out = Path(own.out or results_folder(flags.prompt, "eval"))
    suite = str(Path(flags.prompt).expanduser().resolve())  # one task's files may give another's answer
    tasks = [replace(task, hidden=(*task.hidden, suite)) for task in _chosen(listed.tasks, own.only)]
    evaluation = Evaluation(tasks, configurations, out, repeats=own.repeats, jobs=own.jobs, yes=flags.yes)
    lines = TaskLines(console)

    def show(news: Round | Result | Working | WarningMessage) -> None:
        if isinstance(news, Round):
            lines.progress = None
            console.line(f"{news.configuration}, run {news.repeat}", "bold")
        else:
            lines.show(news)

    findings, interrupted = asyncio.run(stoppable(evaluation.run(show), evaluation.stop))
    if flags.output_format == "json":
        print(msgspec.json.encode(findings).decode())
    else:
        Console(sys.stdout).line(f"{table(findings)}\nChart: {out / 'report.html'}, beside report.json.")
    incomplete = listed.faults or any(score.missing for score in findings.scores)
    return 130 if interrupted else 1 if incomplete else 0


def _parse(argv: list[str]) -> tuple[Namespace, Namespace]:
    parser = Parser(
        "jumar eval",
        "jumar eval SUITE [options]",
        "Measure ways of working on a suite of tasks, and judge each patch by held-out tests.",
        "The flags of a single run (see jumar --help) apply to each task. --max-seconds is "
        f"{_USUAL_SECONDS} unless given, and --check-timeout a quarter of it.",
        allow_abbrev=False,
    )
    add_shared_flags(parser, "SUITE-eval")
    add = parser.add_argument
    add(
        "--config",
        metavar="WAY[,KEY=VALUE]",
        action="append",
        help="guided (the default), loop or team, with any of model=NAME, and planning, memory or "
        "compaction =on or =off (repeats)",
    )
    add("--repeats", metavar="N", type=int, default=1, help="runs of each task in each configuration (1)")
    add("--only", metavar="TAG-or-ID", action="append", default=[], help="just those tasks (repeats)")
    own, rest = parser.parse_known_args(argv)
    flags = parse(["--print", *rest])
    if not flags.prompt:
        raise UsageError("Name the suite: jumar eval SUITE. See jumar eval --help.")
    if flags.team or getattr(flags, "guided", None) is not None:
        raise UsageError("The configuration says how to work. Give --config guided, loop or team.")
    if getattr(flags, "attempts", None) is not None:
        raise UsageError("--attempts is for a single run. To run each task several times, give --repeats.")
    refuse_needless(flags, "eval", prints_result=True)
    return own, flags


def _chosen(tasks: Sequence[Task], only: Sequence[str]) -> list[Task]:
    tags = {tag for task in tasks for tag in task.tags}
    if unknown := sorted(set(only) - tags - {task.id for task in tasks}):
        known = f"The tags are {join_truncated(sorted(tags), 20)}." if tags else "None has a tag."
        raise UsageError(f"No task has the tag or id {unknown[0]!r}. {known}")
    return [task for task in tasks if not only or {task.id, *task.tags} & set(only)]
