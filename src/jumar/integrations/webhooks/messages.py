"""What webhooks say."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from jumar.core.protocols.approval import Question
from jumar.session.report import Report
from jumar.util.text import replace_surrogates

_MOST_CHARS = 16_000
_MOST_FILES = 200


def question_asked(
    run_id: str, question: Question, id: int | None = None, expires_at: float | None = None
) -> bytes:
    """Only the service numbers its questions, and lets them expire."""
    texts = {"subject": question.subject, "reason": question.reason, "diff": question.diff}
    asked = {"id": id, "kind": question.kind, "expires_at": expires_at, **_cut(texts)}
    asked["call"] = question.call and {"name": question.call.name, "arguments": question.call.arguments}
    if len(str(asked["call"])) > _MOST_CHARS:
        asked |= {"call": None, "truncated": True}
    return _message(f"approval.{question.kind}", {"run_id": run_id, "question": asked})


def run_ended(run_id: str, report: Report) -> bytes:
    data = {
        "run_id": run_id,
        "reason": report.reason,
        "verdict": report.verdict,
        "verdict_reason": report.judgement.reason,
        "changed_files": [change.path for change in report.changes[:_MOST_FILES]],
        "cost": report.cost,
        **_cut({"text": report.text}),
    }
    data["truncated"] = data["truncated"] or len(report.changes) > _MOST_FILES
    return _message("run.ended", data)


def _cut(texts: dict[str, str]) -> dict[str, Any]:
    truncated = any(len(text) > _MOST_CHARS for text in texts.values())
    return {name: text[:_MOST_CHARS] for name, text in texts.items()} | {"truncated": truncated}


def _message(kind: str, data: dict[str, Any]) -> bytes:
    return msgspec.json.encode(
        {"type": kind, "timestamp": datetime.now(UTC), "data": replace_surrogates(data)}
    )
