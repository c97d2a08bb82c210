"""`--webhook` for a headless run: what would ask pauses it, and the question or the end is sent."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from jumar.core.protocols.approval import Answer, Question
from jumar.frontends.shared.console import Console
from jumar.integrations.webhooks.receiver import SECRET_VARIABLE
from jumar.integrations.webhooks.webhook import Webhook, pause_for_answer
from jumar.integrations.webhooks.withholding import take_variable
from jumar.options.config import SessionConfig
from jumar.session.session import Session
from jumar.util.errors import UsageError


def run_announced(
    url: str, options: SessionConfig, console: Console, drive: Callable[[Session], Coroutine[Any, Any, int]]
) -> int:
    """`drive` closes the session, so that it is free to answer by the time the receiver hears."""
    if not options.persist:
        raise UsageError("A session that is not stored cannot wait for an answer. Let it be stored.")
    hook = Webhook(url, take_variable(SECRET_VARIABLE), warn=lambda text: console.line(f"! {text}", "yellow"))

    async def approve(question: Question) -> Answer:
        about_starting = question.kind in ("check", "download")  # which --yes answers
        return await (options.approver if about_starting and options.approver else pause_for_answer)(question)

    code = asyncio.run(drive(session := Session(replace(options, approver=approve))))
    if session.report:
        asyncio.run(hook.announce(session.report))
    return code
