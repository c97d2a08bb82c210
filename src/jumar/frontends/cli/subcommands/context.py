"""`jumar context`: what fills the model's window."""

import sys

from jumar.core.events import Reminded
from jumar.frontends.shared.console import Console
from jumar.frontends.shared.live_output import LiveView
from jumar.frontends.shared.wording import window_lines
from jumar.session.controls import Controls
from jumar.session.session import Session


async def print_context(session: Session) -> int:
    async with session:
        controls = Controls(session)
        view = LiveView(Console(sys.stderr))
        controls.listen(lambda news: None if isinstance(news, Reminded) else view.show(news))
        await (await controls.open()).recall("")  # the preferences, which any task would get
        for line in window_lines(await controls.window()):
            Console(sys.stdout).line(line)
    return 0
