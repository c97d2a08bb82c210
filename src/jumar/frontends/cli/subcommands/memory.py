"""`jumar memory`."""

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

import msgspec

from jumar.config.home import state_folder, user_home
from jumar.config.project_records import project_key
from jumar.context.memory import Memory, shared_root
from jumar.core.types.memory import Fact
from jumar.core.types.progress import Progress, WarningMessage, Working
from jumar.frontends.shared.console import Console
from jumar.util.errors import UsageError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments"):
            message += ". Put text that holds a flag in quotes"
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `jumar memory --help`.")


def main(argv: list[str]) -> int:
    """`argv` is what follows `jumar memory`. Bad usage raises `UsageError`."""
    lists = not argv or argv[0].partition("=")[0] in ("--json", "--agent")
    arguments = _parser().parse_args(["list", *argv] if lists else argv)
    out, notes, said = Console(sys.stdout), Console(sys.stderr), set()

    def show(progress: Progress) -> None:
        if isinstance(progress, WarningMessage) and progress not in said:
            said.add(progress)
            notes.line(progress.text, "yellow")
        elif isinstance(progress, Working) and notes.is_terminal:
            notes.status(f"{progress.label}: {progress.done:,} of {progress.total:,}")

    key = project_key(shared_root(Path.cwd(), user_home(os.environ)))
    memory = Memory(state_folder(os.environ), key, agent=arguments.agent, environ=os.environ, show=show)
    text = " ".join(getattr(arguments, "text", ()))
    if arguments.action == "add":
        scope = arguments.scope or ("agent" if arguments.agent else "project")
        facts, heading = [memory.add(text, scope, arguments.kind)], "Saved:"
    elif arguments.action == "forget":
        facts, heading = memory.forget(text), "Forgotten:"
    elif arguments.action == "embed" and arguments.off:
        memory.meaning.turn_off()
        facts, heading = [], "Memory is ranked by words alone."
    elif arguments.action == "embed":
        memory.meaning.turn_on(memory.facts(), arguments.folder)
        facts, heading = [], "Memory is ranked by meaning too, in every project."
    elif arguments.action == "search":
        facts = memory.search(text, arguments.limit)
        heading = "" if facts else "Nothing matches."
    else:
        facts = memory.facts()
        files = ", ".join(str(memory.file(scope)) for scope in dict.fromkeys(fact.scope for fact in facts))
        heading = f"From {files}" if facts else "Nothing is saved. Add an entry with `jumar memory add TEXT`."
    if arguments.json:
        out.line(msgspec.json.encode([msgspec.structs.asdict(fact) for fact in facts]).decode())
    else:
        if heading:
            notes.line(heading, "dim")
        _print(facts, out)
    return 0


def _print(facts: Iterable[Fact], out: Console) -> None:
    for fact in facts:
        source = f"  (session {fact.session})" if fact.session else ""
        out.line(f"{fact.id}  {fact.date}  {fact.scope:<7}  {fact.kind:<10}  {fact.text}{source}")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="jumar memory", description="Facts and preferences that last between sessions.")
    actions = parser.add_subparsers(dest="action", required=True)

    def action(name: str, help: str, text: str = "") -> argparse.ArgumentParser:
        sub = actions.add_parser(name, help=help, description=help)
        if text:
            sub.add_argument("text", nargs="+", metavar=text)
        sub.add_argument("--agent", default="", metavar="NAME", help="with that agent's own entries")
        sub.add_argument("--json", action="store_true", help="print the entries as JSON")
        return sub

    add = action("add", "save a preference, which every later run is told", "TEXT")
    add.add_argument("--scope", choices=["project", "user"], help="user: for every project")
    add.add_argument(
        "--kind", choices=["preference", "fact"], default="preference", help="fact: only for related tasks"
    )
    action("list", "show what is saved for this project")
    action("search", "find entries, best first", "WORDS").add_argument("--limit", type=_count, default=10)
    action("forget", "delete one entry", "ID_OR_TEXT")
    embed = action("embed", "rank by meaning too, with a local model")
    embed.add_argument("folder", nargs="?", type=Path, help="holds the model, so that it is not downloaded")
    embed.add_argument("--off", action="store_true", help="go back to words alone")
    return parser


def _count(text: str) -> int:
    if not (text.isdecimal() and len(text) < 7 and int(text)):
        raise argparse.ArgumentTypeError("give a whole number from 1 to 999999")
    return int(text)
