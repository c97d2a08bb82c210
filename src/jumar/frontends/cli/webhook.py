"""`--webhook` for a headless run: a question pauses the run, and the question or the result is posted."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from jumar.core.protocols.approval import Answer, Question
from jumar.frontends.shared.console import Console
from jumar.integrations.webhooks.endpoint import SECRET_VARIABLE
from jumar.integrations.webhooks.secret_variable import take_secret_variable
from jumar.integrations.webhooks.webhook import Webhook, pause_for_answer
from jumar.options.config import SessionConfig
from jumar.session.session import Session
from jumar.util.errors import UsageError


def run_with_webhook(
    url: str,
    options: SessionConfig,
    console: Console,
    run_turn: Callable[[Session], Coroutine[Any, Any, int]],
) -> int:
    """Runs a turn and posts its report. `run_turn` must close the session, so the receiver can answer it."""
    if not options.persist:
        raise UsageError("--webhook needs a saved session. Leave out --no-session-persistence.")
    hook = Webhook(url, take_secret_variable(SECRET_VARIABLE), warn=console.warn)

    async def approve(question: Question) -> Answer:
        if question.kind in ("check", "download") and options.approver:  # --yes answers these
            return await options.approver(question)
        return await pause_for_answer(question)

    session = Session(replace(options, approver=approve))
    code = asyncio.run(run_turn(session))
    if session.report:
        asyncio.run(hook.announce(session.report))
    return code
