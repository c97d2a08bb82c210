"""`jumar acp`: serve an editor."""

from functools import partial
from importlib.util import find_spec

from jumar.frontends.flags.server_limits import read_server_limits
from jumar.frontends.shared.protocol_pipes import serve_on_stdio
from jumar.util.errors import UsageError


def main(argv: list[str]) -> int:
    """`argv` is what follows `jumar acp`."""
    about = "Serve an editor by the Agent Client Protocol, on standard input and output."
    operator = read_server_limits(argv, "acp", about)
    if find_spec("acp") is None:
        raise UsageError('jumar acp needs the acp extra. Run pip install ".[acp]" in a clone of jumar.')
    from jumar.frontends.acp.agent import serve

    return serve_on_stdio(partial(serve, operator))
