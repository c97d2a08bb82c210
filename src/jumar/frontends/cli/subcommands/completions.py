"""`jumar completions`: prints a completion script for bash, zsh or fish, generated from the parsers."""

import argparse
from importlib import import_module

import shtab

from jumar.frontends.flags import parser as run_flags
from jumar.frontends.flags.parser import COMMANDS, SUBCOMMANDS, Parser
from jumar.permissions.modes import MODES

_INSTALL = """To install:
  bash  jumar completions bash > ~/.local/share/bash-completion/completions/jumar
  zsh   jumar completions zsh > ~/.zfunc/_jumar    (with ~/.zfunc in fpath)
  fish  jumar completions fish > ~/.config/fish/completions/jumar.fish"""


def build_parser(command: str) -> Parser:
    parser = Parser(f"jumar {command}", epilog=_INSTALL, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])
    return parser


def main(argv: list[str], command: str = "completions") -> int:
    shell = build_parser(command).parse_args(argv).shell
    print(shtab.complete(_parser_of_all_commands(), shell))
    return 0


def _parser_of_all_commands() -> Parser:
    """Joins every command's parser into one tree, which describes the command line but never parses it."""
    root = _with_hints(run_flags.build_parser())
    subparsers = root.add_subparsers()
    for name, command in (COMMANDS | SUBCOMMANDS).items():
        parents = []
        if command.takes_run_flags or not command.module:
            parents.append(run_flags.build_parser())
        if command.module:
            module = import_module(f"jumar.frontends.cli.subcommands.{command.module}")
            parents.append(module.build_parser(name))
        parser = subparsers.add_parser(
            name, help=command.summary, parents=parents, add_help=False, conflict_handler="resolve"
        )
        if name in ("batch", "eval"):
            parser.add_argument("tasks", metavar="FILE")
        _with_hints(parser)
    return root


def _with_hints(parser: Parser) -> Parser:
    """Tells shtab about values that argparse does not check: paths and permission modes."""
    for action in parser._actions:
        if action.metavar == "MODE":
            action.choices = MODES
        elif any(word in str(action.metavar) for word in ("FILE", "DIR", "GLOB")):
            action.complete = shtab.FILE  # type: ignore[attr-defined]
    return parser
