"""`jumar acp`: serves an editor."""

from functools import partial
from importlib.util import find_spec

from jumar.frontends.flags.parser import Parser
from jumar.frontends.flags.server_limits import read_server_limits
from jumar.frontends.shared.stdio_server import serve_on_stdio
from jumar.util.errors import UsageError

_DESCRIPTION = "Serve an editor over the Agent Client Protocol, on standard input and output."


def build_parser(command: str) -> Parser:
    """Returns an empty parser, since all the flags are those of a run."""
    return Parser(f"jumar {command}", description=_DESCRIPTION)


def main(argv: list[str], command: str = "acp") -> int:
    limits = read_server_limits(argv, command, _DESCRIPTION)
    if find_spec("acp") is None:
        raise UsageError('jumar acp needs the acp extra. Run pip install ".[acp]" in a clone of jumar.')
    from jumar.frontends.acp.agent import serve

    return serve_on_stdio(partial(serve, limits))
