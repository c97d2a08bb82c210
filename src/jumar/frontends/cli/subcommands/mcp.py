"""`jumar mcp`."""

import argparse
import asyncio
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from jumar.config.home import state_folder
from jumar.config.json_file import parse_object
from jumar.config.mcp.discovery import ServerSources
from jumar.config.mcp.entries import entry_error, written_secrets
from jumar.config.mcp.store import SCOPES
from jumar.core.types.progress import Progress, WarningMessage
from jumar.frontends.shared.console import Console
from jumar.util.errors import UsageError

_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # A stray word may be a key.
        stray = message.startswith("unrecognized arguments")
        cause = "Some arguments are not known. Put -- before a server's command" if stray else message
        raise UsageError(f"{cause}. See `{self.prog} --help`.")


def main(argv: list[str]) -> int:
    """`argv` is what follows `jumar mcp`. Bad usage raises `UsageError`."""
    action, *rest = argv or ["list"]
    if action == "serve":
        return int(import_module("jumar.frontends.mcp_server").main(rest))
    actions = {"add": _add, "add-json": _add_json, "remove": _remove, "list": _list}
    parser = _Parser("jumar mcp", description="Set up MCP servers, or be one. Each action has its --help.")
    parser.add_argument("action", choices=[*actions, "serve"])
    return actions[parser.parse_args([action]).action](rest)


def _add(argv: list[str]) -> int:
    parser = _scoped("add", "local")
    parser.usage = (
        "jumar mcp add [options] NAME -- COMMAND [ARGUMENT...]\n       jumar mcp add -t http NAME URL"
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("-t", "--transport", choices=["stdio", "http", "sse"])
    parser.add_argument("-e", "--env", metavar="KEY=VALUE", action="append", default=[])
    parser.add_argument("-H", "--header", metavar="'NAME: VALUE'", action="append", default=[])
    split = argv.index("--") if "--" in argv else len(argv)
    arguments = parser.parse_intermixed_args(_one_value_each(argv[:split]))
    if len(words := [*arguments.words, *argv[split + 1 :]]) < 2:
        parser.error("Give a name, and a command or an address")
    name, target, *more = words
    is_address = bool(re.match(r"\s*https?://", target))
    entry: dict[str, Any] = {"type": arguments.transport or ("http" if is_address else "stdio")}
    if entry["type"] == "stdio":
        if arguments.header:
            parser.error("--header is for an address. A command takes --env")
        entry |= {"command": target, "args": more, "env": _pairs(arguments.env, "=", "--env KEY=VALUE")}
    elif more or arguments.env or not (is_address or target.startswith("${")):
        parser.error(f"--transport {entry['type']} takes one http:// or https:// address, and --header")
    else:
        entry |= {"url": target.strip(), "headers": _pairs(arguments.header, ":", "--header 'Name: value'")}
    return _save(arguments.scope, name, {key: value for key, value in entry.items() if value})


def _add_json(argv: list[str]) -> int:
    parser = _scoped("add-json", "local")
    parser.add_argument("name")
    parser.add_argument("json", help="one entry, as in .mcp.json")
    arguments = parser.parse_args(argv)
    return _save(arguments.scope, arguments.name, parse_object(arguments.json, "The entry", _warn))


def _save(scope: str, name: str, entry: dict[str, Any]) -> int:
    if not re.fullmatch(_NAME, name) or "__" in name:
        raise UsageError("A server's name is up to 40 letters, digits, hyphens and single underscores.")
    if fault := entry_error(entry):
        raise UsageError(f"{name} was not added. {fault}")
    store = _sources().store
    store.add(scope, name, entry)
    Console(sys.stdout).line(f"Added {name} to the {scope} scope, in {store.file(scope)}.")
    if scope == "project":
        _warn("It starts once you trust the folder's changed settings: jumar mcp list --trust")
        if written_secrets(entry):
            _warn("The entry seems to hold a key, and .mcp.json is shared. Write '${VARIABLE}' in its place.")
    return 0


def _remove(argv: list[str]) -> int:
    parser = _scoped("remove", None)
    parser.add_argument("name")
    arguments, sources = parser.parse_args(argv), _sources()
    name, store = arguments.name, sources.store
    scopes = [scope for scope in SCOPES if arguments.scope in (None, scope) and name in store.servers(scope)]
    if len(scopes) > 1:
        raise UsageError(f"{name} is in the scopes {' and '.join(scopes)}. Choose one with --scope.")
    if not scopes:
        if any(name in (scope.mcp_servers or ()) for scope in sources.claude_scopes()):
            raise UsageError(f"{name} is in {sources.claude_file}, which jumar only reads. Remove it there.")
        raise UsageError(
            f"There is no MCP server named {name!r} to remove. `jumar mcp list` shows each source."
        )
    store.remove(scopes[0], name)
    Console(sys.stdout).line(f"Removed {name} from the {scopes[0]} scope, in {store.file(scopes[0])}.")
    return 0


def _list(argv: list[str]) -> int:
    from jumar.bootstrap.mcp import describe, find_servers, try_servers
    from jumar.bootstrap.trust import find_settings
    from jumar.options.config import SessionConfig

    def show(progress: Progress) -> None:
        if isinstance(progress, WarningMessage):
            caveats.append(progress.text)

    parser = _Parser("jumar mcp list", description="Start each server, and show how it does.")
    parser.add_argument("--trust", action="store_true", help="trust this folder's settings as they are now")
    options, root, out = SessionConfig(trust=parser.parse_args(argv).trust), Path.cwd(), Console(sys.stdout)
    caveats: list[str] = []
    found = find_settings(options, root, state_folder(os.environ), show)
    settings = found.settings()
    writable = [*settings.folders, *map(Path, settings.sandbox.allow_write)]
    statuses = asyncio.run(try_servers(find_servers(options, settings, root, show, folders=writable)))
    for status in statuses:
        out.line(describe(status), "red" if status.error else "")
        out.line(f"  from {status.source}", "dim")
    held = [line for line in found.pending if ": MCP server " in line]
    for line in held:
        out.line(f"Not started until you trust this folder (--trust): {line}", "yellow")
    if not statuses and not held:
        out.line("No MCP servers are set up. Add one with `jumar mcp add`.")
    for caveat in caveats:
        if not any(status.error and caveat.endswith(status.error) for status in statuses):
            _warn(caveat)
    return int(any(status.state not in ("connected", "disabled") for status in statuses))


def _scoped(action: str, usual: str | None) -> _Parser:
    parser = _Parser(f"jumar mcp {action}", allow_abbrev=False)
    about = "local: yours, in this project; project: in .mcp.json; user: yours, everywhere"
    parser.add_argument("-s", "--scope", choices=SCOPES, default=usual, help=about)
    return parser


def _one_value_each(argv: list[str]) -> list[str]:
    """`-e A=1 B=2` is `-e A=1 -e B=2`, and so with headers."""
    shapes = {"-e": r"\w+=", "--env": r"\w+=", "-H": r"[\w-]+:(?!//)", "--header": r"[\w-]+:(?!//)"}
    words: list[str] = []
    for word in argv:
        if len(words) > 1 and words[-2] in shapes and re.match(shapes[words[-2]], word):
            words.append(words[-2])
        words.append(word)
    return words


def _pairs(texts: list[str], separator: str, form: str) -> dict[str, str]:
    parts = [text.partition(separator) for text in texts]
    if not all(key.strip() and between for key, between, _ in parts):
        raise UsageError(f"Write it as {form}.")
    return {key.strip(): value.strip() if separator == ":" else value for key, _, value in parts}


def _sources() -> ServerSources:
    return ServerSources(Path.cwd(), state_folder(os.environ), os.environ, _warn)


def _warn(text: str) -> None:
    Console(sys.stderr).line(text, "yellow")
