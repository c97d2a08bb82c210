"""`jumar eval`: compares configurations on a suite of tasks."""

import asyncio
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jumar.batch.evaluation.evaluation import Evaluation, RoundStarted, parse_configuration
from jumar.batch.evaluation.report import markdown_report
from jumar.batch.results import TaskResult
from jumar.batch.task_files import results_dir
from jumar.batch.tasks import BatchTask
from jumar.core.types.progress import WarningMessage, Working
from jumar.frontends.cli.subcommands.batch import TaskPrinter, add_shared_flags, load_tasks, run_until_signal
from jumar.frontends.flags.parser import Parser, parse, reject_single_run_flags
from jumar.frontends.flags.to_config import config_from_flags
from jumar.frontends.shared.console import Console
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated

_DEFAULT_SECONDS = 300


def main(argv: list[str], command: str = "eval") -> int:
    own, flags = _parse(argv, command)
    console = Console(sys.stderr)
    seconds = _DEFAULT_SECONDS if flags.max_seconds is None else flags.max_seconds
    options = config_from_flags(flags, console, max_seconds=seconds)
    if flags.check_timeout is None:  # a check that hangs must leave time for the work
        options = replace(options, check_timeout=seconds / 4)
    configurations = [parse_configuration(text, options) for text in own.config or ["guided"]]
    listed = load_tasks(flags.prompt, own.mirror, console)
    out = Path(own.out or results_dir(flags.prompt, "eval"))
    suite = str(Path(flags.prompt).expanduser().resolve())  # hidden, since it holds the answers
    tasks = [replace(task, hidden=(*task.hidden, suite)) for task in _chosen(listed.tasks, own.only)]
    evaluation = Evaluation(tasks, configurations, out, repeats=own.repeats, jobs=own.jobs, yes=flags.yes)
    printer = TaskPrinter(console)

    def show(event: RoundStarted | TaskResult | Working | WarningMessage) -> None:
        if isinstance(event, RoundStarted):
            printer.progress = None
            console.line(f"{event.configuration}, run {event.repeat}", "bold")
        else:
            printer.show(event)

    findings, interrupted = asyncio.run(run_until_signal(evaluation.run(show), evaluation.stop))
    if flags.output_format == "json":
        print(msgspec.json.encode(findings).decode())
    else:
        Console(sys.stdout).line(markdown_report(findings))
        Console(sys.stdout).line(f"Chart: {out / 'report.html'}, beside report.json.")
    incomplete = listed.errors or any(score.missing for score in findings.scores)
    if interrupted:
        return 130
    return 1 if incomplete else 0


def build_parser(command: str) -> Parser:
    parser = Parser(
        f"jumar {command}",
        "jumar eval SUITE [options]",
        "Compare configurations on a suite of tasks, and judge each patch by held-out tests.",
        "The flags of a single run (see jumar --help) apply to each task. --max-seconds defaults to "
        f"{_DEFAULT_SECONDS} and --check-timeout to a quarter of it.",
        allow_abbrev=False,
    )
    add_shared_flags(parser, "SUITE-eval")
    add = parser.add_argument
    add(
        "--config",
        metavar="WORKFLOW[,KEY=VALUE]",
        action="append",
        help="guided (the default), loop or team, with any of model=NAME, and planning, memory or "
        "compaction =on or =off (repeatable)",
    )
    add("--repeats", metavar="N", type=int, default=1, help="runs per task and configuration (default: 1)")
    add("--only", metavar="TAG-or-ID", action="append", default=[], help="run only these (repeatable)")
    return parser


def _parse(argv: list[str], command: str) -> tuple[Namespace, Namespace]:
    """Returns this command's own flags, and the flags of a run."""
    own, rest = build_parser(command).parse_known_args(argv)
    flags = parse(["--print", *rest])
    if not flags.prompt:
        raise UsageError("Name the suite: jumar eval SUITE. See jumar eval --help.")
    if flags.team or not flags.guided:
        raise UsageError("The configuration sets the workflow. Give --config guided, loop or team.")
    if flags.attempts is not None:
        raise UsageError("--attempts is for a single run. To run each task several times, give --repeats.")
    reject_single_run_flags(flags, "eval", prints_json=True)
    return own, flags


def _chosen(tasks: Sequence[BatchTask], only: Sequence[str]) -> list[BatchTask]:
    tags = {tag for task in tasks for tag in task.tags}
    if unknown := sorted(set(only) - tags - {task.id for task in tasks}):
        known = f"The tags are {join_truncated(sorted(tags), 20)}." if tags else "None has a tag."
        raise UsageError(f"No task has the tag or id {unknown[0]!r}. {known}")
    return [task for task in tasks if not only or {task.id, *task.tags} & set(only)]
