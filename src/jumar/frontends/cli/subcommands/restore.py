"""`jumar undo`, `redo` and `rewind`."""

import asyncio
import contextlib
import sys
from argparse import Namespace
from pathlib import Path

from jumar.checkpoints.stores import SessionBusy
from jumar.frontends.cli.timeline import print_timeline
from jumar.frontends.flags.parser import Parser
from jumar.frontends.shared.console import Console, warn
from jumar.frontends.shared.rewinds import describe_outcome, describe_rewind
from jumar.frontends.shared.stdin import read_answer
from jumar.options.config import SessionConfig
from jumar.storage.archive import Archive
from jumar.storage.history import History, session_to_redo, session_to_undo
from jumar.storage.session_storage import SessionStorage
from jumar.util.errors import UsageError


def main(argv: list[str]) -> int:
    arguments, archive, console = _parse(argv), Archive(warn=warn), Console(sys.stdout)
    if arguments.id is None and arguments.command != "rewind":
        choose = session_to_undo if arguments.command == "undo" else session_to_redo
        arguments.id = choose(archive.stores, archive.stores.sessions(str(Path.cwd()), warn))
    if arguments.command != "rewind" and arguments.id.isdecimal() and len(arguments.id) < 3:
        raise UsageError(f"`jumar {arguments.command}` takes no count. Repeat it, or use `jumar rewind`.")
    name = archive.find(arguments.id).id
    if arguments.command == "rewind" and arguments.checkpoint is None:
        with archive.read(name) as past:
            print_timeline(past, console, diffs=False)
        flags = "".join(f" --{flag}" for flag in ("files", "conversation", "fork") if vars(arguments)[flag])
        console.line(f"\nTo return to the state after a step: jumar rewind {name[:8]} NUMBER{flags}")
        return 0
    with contextlib.closing(SessionStorage(SessionConfig(resume=name, fork=arguments.fork))) as record:
        applied = None
        try:
            applied = asyncio.run(_restore(History(record), arguments, console))
        except SessionBusy:
            raise SessionBusy(
                f"Session {name} is in use by another run of jumar. End that one first."
            ) from None
        finally:
            if arguments.fork and applied is None:
                record.discard()
        if arguments.fork and applied is not None:
            console.line(f"Go on in the fork with: jumar --resume {record.id}")
        return 0 if applied else 1


def _parse(argv: list[str]) -> Namespace:
    parser = Parser(f"jumar {argv[0]}", allow_abbrev=False)
    parser.set_defaults(command=argv[0], fork=False, checkpoint=None)
    parser.add_argument("id", nargs="?", help="a session's id, or its start (default: this folder's latest)")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    if argv[0] == "rewind":
        parser.add_argument("checkpoint", nargs="?", help="its number (default: list them)")
        parser.add_argument("--files", action="store_true", help="the files only")
        parser.add_argument("--conversation", action="store_true", help="the conversation only")
        parser.add_argument("--fork", action="store_true", help="in a copy of the session")
    arguments = parser.parse_intermixed_args(argv[1:])
    lone_number = arguments.checkpoint is None and (arguments.id or "").lstrip("#-").isdecimal()
    if argv[0] == "rewind" and lone_number and len(arguments.id) < 8:
        arguments.id, arguments.checkpoint = None, arguments.id
    if arguments.checkpoint is not None:
        if not (number := arguments.checkpoint.strip().lstrip("#")).isdecimal() or len(number) > 12:
            raise UsageError(
                f"A checkpoint is a number from 1 up, not {number!r}. `jumar rewind` lists them."
            )
        arguments.checkpoint = int(number)
    return arguments


async def _restore(history: History, arguments: Namespace, console: Console) -> bool | None:
    """Whether all was restored. None if the user said no."""
    if arguments.command == "rewind":
        files, conversation = arguments.files, arguments.conversation
        both = files == conversation
        rewind = await history.plan(
            arguments.checkpoint, files=both or files, conversation=both or conversation
        )
    else:
        rewind = await (history.plan_undo() if arguments.command == "undo" else history.plan_redo())
    for text, style in describe_rewind(rewind):
        console.line(text, style)
    if not arguments.yes:
        console.write("Go ahead? [y/N] ")
        answer = await read_answer()
        if answer is None or answer.strip().lower() not in ("y", "yes"):
            console.line(
                "Nothing was changed." + (" Add --yes to go ahead unasked." if answer is None else "")
            )
            return None
    failed = history.apply(rewind)
    for text, style in describe_outcome(rewind, failed, "`jumar redo`"):
        console.line(text, style)
    return not failed
