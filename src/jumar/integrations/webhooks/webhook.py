"""The JSON bodies of webhooks, and `Webhook`, which sends them for runs that have no service."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from jumar.config.state_directory import make_private, state_dir
from jumar.core.log import Listener
from jumar.core.protocols.approval import NO_ANSWER, Answer, Pause, Question
from jumar.integrations.webhooks.endpoint import SECRET_VARIABLE, WebhookEndpoint
from jumar.integrations.webhooks.outbox import SCHEMA, Outbox, database_errors, open_database
from jumar.options.public import Options
from jumar.session.report import Report
from jumar.session.session import Session
from jumar.util.errors import UsageError
from jumar.util.text import pluralize, replace_surrogates

_FORMAT = 1
_MAX_CHARS = 16_000
_MAX_FILES = 200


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


def question_asked(
    run_id: str, question: Question, id: int | None = None, expires_at: float | None = None
) -> bytes:
    """The body for a run that waits for an answer. Only the service gives an `id` and `expires_at`."""
    texts = {"subject": question.subject, "reason": question.reason, "diff": question.diff}
    asked = {"id": id, "kind": question.kind, "expires_at": expires_at, **_truncated(texts)}
    asked["call"] = question.call and {"name": question.call.name, "arguments": question.call.arguments}
    if len(str(asked["call"])) > _MAX_CHARS:
        asked |= {"call": None, "truncated": True}
    return _message(f"approval.{question.kind}", {"run_id": run_id, "question": asked})


def run_ended(run_id: str, report: Report) -> bytes:
    evidence = report.evidence
    data = {
        "run_id": run_id,
        "reason": report.reason,
        "expired": report.expired,
        "verdict": report.verdict,
        "verdict_reason": report.judgement.reason,
        "evidence": evidence and {"level": evidence.level, "reason": evidence.reason},
        "changed_files": [change.path for change in report.changes[:_MAX_FILES]],
        "cost": report.cost,
        **_truncated({"text": report.text}),
    }
    data["truncated"] = data["truncated"] or len(report.changes) > _MAX_FILES
    return _message("run.ended", data)


def _truncated(texts: dict[str, str]) -> dict[str, Any]:
    truncated = any(len(text) > _MAX_CHARS for text in texts.values())
    return {name: text[:_MAX_CHARS] for name, text in texts.items()} | {"truncated": truncated}


def _message(kind: str, data: dict[str, Any]) -> bytes:
    message = {"type": kind, "timestamp": datetime.now(UTC), "data": replace_surrogates(data)}
    return msgspec.json.encode(message)
