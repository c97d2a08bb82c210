"""What each command does with a session."""

import asyncio
import os
import shutil
import signal
import sys
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

from jumar.config.check_choices import AUTO, CheckChoices, picks_tests
from jumar.config.home import state_folder
from jumar.context.prompt import prompt_text
from jumar.frontends.flags.parser import COMMANDS, SUBCOMMANDS
from jumar.frontends.flags.to_config import options_from
from jumar.frontends.shared.console import Console
from jumar.frontends.shared.console_questions import TerminalApprover
from jumar.frontends.shared.live_output import LiveView
from jumar.frontends.shared.result import print_outcome
from jumar.frontends.shared.signals import handle_signals
from jumar.frontends.shared.stdin import piped_text
from jumar.session.controls import Controls
from jumar.session.report import Report
from jumar.session.session import Session
from jumar.util.errors import UsageError

_EXAMPLES = {"": "bank_account", "bank-account": "bank_account", "calc": "calc"}
_HEADLESS = {
    "help": "`jumar --help`",
    "model": "--model",
    "plan": "--permission-mode plan",
    "check": "--check",
    "resume": "--resume",
    "permissions": "--permission-mode",
}


def run_command(arguments: Namespace) -> int:
    progress = Console(sys.stderr)
    prompt, workspace = arguments.prompt, Path()
    interactive = not arguments.print and not arguments.command and os.isatty(0)
    if interactive and arguments.webhook is not None:
        raise UsageError("--webhook is for a run that nobody attends. Add -p.")
    resumes = arguments.resume is not None or arguments.continue_latest
    piped = ""
    more: dict[str, object] = {}
    if arguments.command == "demo":
        prompt, workspace = "", _copy_example(prompt)
        progress.line(f"Working on a fresh copy in {workspace}")
    elif arguments.command == "init":
        prompt, piped = prompt_text("init"), prompt and f"The user adds: {prompt}"
        more["memory"] = False
    elif arguments.command == "context" and resumes:
        more |= {"fork": True, "persist": False}  # looking changes nothing
    elif arguments.command is None and not interactive and arguments.reads_stdin:
        piped = piped_text(progress, required=not prompt and not resumes)
    prompt = "\n\n".join(filter(None, [prompt, piped]))
    approver, fix = TerminalApprover(progress, arguments), arguments.command in ("fix", "demo")
    options = options_from(
        arguments, progress, workspace=workspace, fix=fix, approver=approver, piped=bool(piped), **more
    )
    if arguments.check == AUTO:
        CheckChoices(state_folder(options.variables), workspace.resolve()).forget()
    if arguments.command == "context":
        from jumar.frontends.cli.subcommands.context import print_context

        return asyncio.run(print_context(Session(options)))
    if arguments.command == "doctor":
        from jumar.frontends.cli.subcommands.doctor import print_findings

        return print_findings(options)
    if arguments.attempts is not None:
        from jumar.batch.attempts import Attempts

        if interactive:
            raise UsageError("--attempts is for a single run. Use it with -p, fix or demo.")
        if arguments.webhook is not None:
            raise UsageError("--webhook cannot go with --attempts, which do not pause. Leave one out.")
        return asyncio.run(_drive(Attempts(options, arguments.attempts), prompt, arguments, progress))
    if interactive:
        from jumar.frontends.terminal import converse

        return converse(options, prompt, arguments)
    if arguments.webhook is not None:
        from jumar.frontends.cli.webhook import run_announced

        drive = partial(_drive, prompt=prompt, arguments=arguments, progress=progress)
        return run_announced(arguments.webhook, options, progress, drive)
    return asyncio.run(_drive(Session(options), prompt, arguments, progress))


def _copy_example(name: str) -> Path:
    if name not in _EXAMPLES:
        raise UsageError(f"There is no example named {name!r}. Choose bank-account or calc.")
    copy = Path(tempfile.mkdtemp(prefix="jumar-demo-")) / _EXAMPLES[name]
    source = Path(__file__).parents[2] / "examples" / _EXAMPLES[name]
    for file in source.rglob("*"):
        if file.is_file() and "__pycache__" not in file.parts:
            # File by file, since an installed package may be read-only and the copy must not be.
            (copy / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy / file.relative_to(source))
    return copy


async def _drive(session: Session, prompt: str, arguments: Namespace, progress: Console) -> int:
    leaving = asyncio.Event()
    view = LiveView(progress)

    def on_signal(number: int) -> None:
        if number != signal.SIGINT or not view.in_turn:
            leaving.set()
        session.interrupt()

    handle_signals(on_signal)
    async with session:
        try:
            report = await session.run(prompt, view.show)
        except UsageError:
            _refuse_a_terminal_command(session, prompt)
            raise
        _remember_check(session, report, arguments, progress)
        code = print_outcome(session, report, arguments, progress)
        progress.end_line()
        return 130 if leaving.is_set() else code


def _remember_check(session: Session, report: Report, arguments: Namespace, progress: Console) -> None:
    """A command that is given where one would have been found is the user's correction."""
    command, would_find = arguments.check, arguments.command == "fix" or arguments.auto_check
    ran = report.before is not None and report.reason != "harness_error"
    if (
        command in (None, AUTO)
        or not would_find
        or not ran
        or arguments.persist is False
        or picks_tests(command)
    ):
        return
    options = Controls(session).options
    choices = CheckChoices(state_folder(options.variables), Path(options.workspace).resolve())
    try:
        if choices.command != command:
            choices.remember(command)
            progress.line("This check is remembered for the project. --check auto forgets it.", "dim")
    except UsageError as error:
        progress.line(f"! The check is not remembered. {error}", "yellow")


def _refuse_a_terminal_command(session: Session, prompt: str) -> None:
    """Unless a skill has its name."""
    from jumar.frontends.terminal.slash import find_command

    main, found = Controls(session).main, find_command(prompt)
    if main and found and not main.parts.knowledge.skills.find(name := found[0].name):
        other = f"`jumar {name}`" if name in (*COMMANDS, *SUBCOMMANDS) else _HEADLESS.get(name)
        raise UsageError(
            f"/{name} is a command of the interactive terminal. Type it in `jumar`, started without -p"
            + (f", or use {other}." if other else ".")
        )
