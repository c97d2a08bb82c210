"""The JSON bodies of webhooks."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from jumar.core.protocols.approval import Question
from jumar.session.report import Report
from jumar.util.text import replace_surrogates

_MAX_CHARS = 16_000
_MAX_FILES = 200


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
    data = {
        "run_id": run_id,
        "reason": report.reason,
        "verdict": report.verdict,
        "verdict_reason": report.judgement.reason,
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
    return msgspec.json.encode(
        {"type": kind, "timestamp": datetime.now(UTC), "data": replace_surrogates(data)}
    )
