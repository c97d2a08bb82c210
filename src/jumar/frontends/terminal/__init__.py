"""The interactive terminal: a live area below the scrollback, or plain lines on a dumb terminal."""

import asyncio
import os
from argparse import Namespace

from jumar.frontends.shared.startup import gc_paused
from jumar.options.config import SessionConfig


def run_interactive(options: SessionConfig, prompt: str, arguments: Namespace) -> int:
    dumb = os.environ.get("TERM", "").lower() in ("", "dumb", "unknown")
    if dumb or not os.isatty(1) or arguments.output_format != "text":
        from jumar.frontends.terminal.plain_terminal import PlainTerminal

        return asyncio.run(PlainTerminal(options, arguments).run(prompt))
    with gc_paused():
        from jumar.frontends.terminal.full_terminal import FullTerminal
        from jumar.frontends.terminal.keys import key_bindings
        from jumar.frontends.terminal.live_area import LiveArea
    terminal = FullTerminal(options, agrees=arguments.yes)
    area = LiveArea(terminal)
    terminal.screen.attach(area.layout, key_bindings(terminal), area.compose)
    return asyncio.run(terminal.run(prompt))
