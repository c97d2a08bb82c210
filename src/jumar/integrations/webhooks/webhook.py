"""Webhooks for library and command-line runs, which have no service to send them."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from jumar.config.state_directory import make_private, state_dir
from jumar.core.log import Listener
from jumar.core.protocols.approval import NO_ANSWER, Answer, Pause, Question
from jumar.integrations.webhooks.database import database_errors, open_database
from jumar.integrations.webhooks.endpoint import SECRET_VARIABLE, WebhookEndpoint
from jumar.integrations.webhooks.messages import question_asked, run_ended
from jumar.integrations.webhooks.outbox import SCHEMA, Outbox
from jumar.options.public import Options
from jumar.session.report import Report
from jumar.session.session import Session
from jumar.util.errors import UsageError
from jumar.util.text import pluralize

_FORMAT = 1


async def pause_for_answer(question: Question) -> Answer:
    """An approver. A tool call, a plan and a review pause the run. What cannot wait is denied."""
    if question.kind in ("tool", "plan", "review"):
        raise Pause
    return NO_ANSWER


class Webhook:
    """Sends a run's question, or its result, to a URL.

    A message that is not delivered within `patience` seconds stays stored, and is sent with the next one.
    """

    def __init__(
        self,
        url: str,
        secret: str | None = None,
        *,
        patience: float = 10,
        environ: Mapping[str, str] | None = None,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        environ = os.environ if environ is None else environ
        self._receiver = WebhookEndpoint(url, secret or environ.get(SECRET_VARIABLE, ""), environ)
        self._state, self._patience = state_dir(environ), patience
        self._warn = warn or logging.getLogger("jumar").warning

    async def run(
        self, prompt: str = "", options: Options | None = None, listener: Listener | None = None
    ) -> Report:
        """Run or resume one turn, then announce it. By then the session is closed, so it can be answered."""
        options = options or Options()
        if not options.persist:
            raise UsageError("A session that is not stored cannot wait for an answer. Turn storing on.")
        async with Session(replace(options, approver=options.approver or pause_for_answer)) as session:
            report = await session.run(prompt, listener)
        await self.announce(report)
        return report

    async def announce(self, report: Report) -> bool:
        """Send the question that the run waits for, or else its result. Returns whether nothing is left."""
        run_id, question = report.session_id, report.question
        return await self._send(question_asked(run_id, question) if question else run_ended(run_id, report))

    async def flush(self) -> bool:
        """Send what is due. Returns whether nothing is left."""
        return await self._send()

    async def _send(self, *bodies: bytes) -> bool:
        name = hashlib.sha256(self._receiver.url.encode()).hexdigest()[:32]
        path = make_private(self._state, "webhooks") / f"{name}.db"
        with contextlib.closing(open_database(path, _FORMAT, SCHEMA)) as db, database_errors(path):
            outbox = Outbox(db, self._receiver, self._warn)
            for body in bodies:
                outbox.post(body)
            await outbox.deliver(self._patience)
            if left := outbox.pending_count():
                self._warn(f"Kept for the next run with this URL: {pluralize(left, 'undelivered webhook')}.")
        return not left
