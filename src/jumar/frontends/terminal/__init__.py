"""The interactive session: a live area under the terminal's own scrollback, or plain lines."""

import asyncio
import os
from argparse import Namespace

from jumar.frontends.shared.loading import fast_imports
from jumar.options.config import SessionConfig


def converse(options: SessionConfig, prompt: str, arguments: Namespace) -> int:
    """Returns the exit code."""
    dumb = os.environ.get("TERM", "").lower() in ("", "dumb", "unknown")
    if dumb or not os.isatty(1) or arguments.output_format != "text":
        from jumar.frontends.terminal.plain import Plain

        return asyncio.run(Plain(options, arguments).run(prompt))
    with fast_imports():
        from jumar.frontends.terminal.terminal import Terminal
    return asyncio.run(Terminal(options, agrees=arguments.yes).run(prompt))
