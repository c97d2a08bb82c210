"""A question as an elicitation, and the client's reply as an answer."""

import mcp_types as types

from jumar.core.protocols.approval import NO_ANSWER, Answer, Question
from jumar.frontends.mcp_server.shapes import MOST_DIFF
from jumar.frontends.shared.questions import refused
from jumar.util.text import printable, shorten


def can_elicit(capabilities: types.ClientCapabilities | None) -> bool:
    able = capabilities.elicitation if capabilities else None
    return able is not None and (able.form is not None or able.url is None)  # an empty one means forms


def elicitation(question: Question) -> types.ElicitRequestFormParams:
    """It never offers "always": a saved rule would outlast the client that chose it."""
    lines = [f"jumar asks: {question.title}", question.reason, question.subject]
    why = "What to change. With none, refused work is undone." if question.kind == "review" else "Why not."
    return types.ElicitRequestFormParams(
        message=printable("\n\n".join(filter(None, [*lines, shorten(question.diff, MOST_DIFF)]))),
        requested_schema={
            "type": "object",
            "properties": {
                "approve": {"type": "boolean", "title": "Approve"},
                "message": {"type": "string", "title": "Message", "description": why},
            },
            "required": ["approve"],
        },
    )


def answer_from(question: Question, reply: object) -> Answer:
    """Only a plain yes approves, and only a plain no undoes reviewed work."""
    if not isinstance(reply, types.ElicitResult):
        return NO_ANSWER
    content = (reply.content or {}) if reply.action == "accept" else {}
    if content.get("approve") is True:
        return Answer(True)
    if question.kind == "review" and content.get("approve") is not False:
        return NO_ANSWER
    return refused(question, str(content.get("message") or "").strip())
