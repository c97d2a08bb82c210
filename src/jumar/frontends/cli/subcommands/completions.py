"""`jumar completions`: a script for bash, zsh or fish, made from the parser."""

import argparse
import contextlib
import io
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from jumar.frontends.flags.parser import COMMANDS, SUBCOMMANDS, Parser, parse
from jumar.permissions.modes import MODES
from jumar.util.text import plain_output

_COMMANDS = sorted({*COMMANDS, *SUBCOMMANDS})
_INSTALL = """To install:
  bash  jumar completions bash > ~/.local/share/bash-completion/completions/jumar
  zsh   jumar completions zsh > ~/.zfunc/_jumar    (with ~/.zfunc in fpath)
  fish  jumar completions fish > ~/.config/fish/completions/jumar.fish"""


class _Flag(NamedTuple):
    names: list[str]
    about: str
    takes_value: bool
    values: list[str]
    takes_path: bool


def main(argv: list[str]) -> int:
    writers = {"bash": _bash, "zsh": _zsh, "fish": _fish}
    parser = Parser("jumar completions", epilog=_INSTALL, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shell", choices=list(writers))
    print("\n".join(writers[parser.parse_args(argv).shell](list(_flags()))))
    return 0


def _flags() -> Iterator[_Flag]:
    """As the parser's own help lists them."""
    with contextlib.redirect_stdout(io.StringIO()) as listing, contextlib.suppress(SystemExit):
        parse(["--help"])
    for entry in re.findall(r"^  -.*(?:\n {3,}.*)*", plain_output(listing.getvalue().encode()), re.MULTILINE):
        usage, *about = re.split(r"\s{2,}", entry.strip())
        spellings = [spelling.partition(" ") for spelling in usage.split(", ")]
        names, value = [name for name, _, _ in spellings], spellings[-1][2]
        choices = value.strip("{}").split(",") if value.startswith("{") else []
        values = list(MODES) if "--permission-mode" in names else choices
        yield _Flag(names, " ".join(about), bool(value), values, bool(re.search("FILE|DIR|GLOB", value)))


def _bash(flags: list[_Flag]) -> Iterator[str]:
    yield "_jumar() {"
    yield "    local word=${COMP_WORDS[COMP_CWORD]} words="
    yield "    COMPREPLY=()"
    yield "    case ${COMP_WORDS[COMP_CWORD-1]} in"
    for flag in flags:
        if flag.takes_value:
            yield f"        {'|'.join(flag.names)}) words={shlex.quote(' '.join(flag.values))} ;;"
    yield "        *) if [[ $word == -* ]]; then"
    yield f"               words='{' '.join(name for flag in flags for name in flag.names)}'"
    yield "           elif ((COMP_CWORD == 1)); then"
    yield f"               words='{' '.join(_COMMANDS)}'"
    yield "           fi ;;"
    yield "    esac"
    yield '    COMPREPLY=($(compgen -W "$words" -- "$word"))'
    yield "}"
    yield "complete -o default -F _jumar jumar"


def _zsh(flags: list[_Flag]) -> Iterator[str]:
    yield "#compdef jumar"
    yield "_arguments \\"
    for flag in flags:
        about = re.sub(r"([\[\]:\\])", r"\\\1", flag.about)
        action = f"({' '.join(flag.values)})" if flag.values else "_files" if flag.takes_path else " "
        for name in flag.names:
            spec = f"*{name}[{about}]" + (f":value:{action}" if flag.takes_value else "")
            yield f"    {shlex.quote(spec)} \\"
    yield f"    '1:command:({' '.join(_COMMANDS)})' '*:file:_files'"


def _fish(flags: list[_Flag]) -> Iterator[str]:
    yield f"complete -c jumar -n __fish_use_subcommand -f -a '{' '.join(_COMMANDS)}'"
    for flag in flags:
        words = [f"-l {name[2:]}" if name.startswith("--") else f"-s {name[1:]}" for name in flag.names]
        words += ["-r" if flag.takes_path else "-x"] * flag.takes_value
        words += [f"-a '{' '.join(flag.values)}'"] * bool(flag.values)
        words += [f"-d {shlex.quote(flag.about)}"] * bool(flag.about)
        yield f"complete -c jumar {' '.join(words)}"
