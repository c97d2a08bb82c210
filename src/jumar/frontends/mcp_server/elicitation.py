"""Converts a question to an MCP elicitation, and the client's reply to an answer."""

import mcp_types as types

from jumar.core.protocols.approval import NO_ANSWER, Answer, Question
from jumar.frontends.mcp_server.tool_schemas import MAX_DIFF
from jumar.frontends.shared.questions import refused
from jumar.util.text import printable, shorten


def can_elicit(capabilities: types.ClientCapabilities | None) -> bool:
    support = capabilities.elicitation if capabilities else None
    return support is not None and (support.form is not None or support.url is None)  # empty means forms


def elicitation_form(question: Question) -> types.ElicitRequestFormParams:
    """Build the form. It never offers "always": a saved rule would outlast the client that chose it."""
    lines = [f"jumar asks: {question.title}", question.reason, question.subject]
    hint = "What to change. If empty, rejected work is undone." if question.kind == "review" else "Why not."
    return types.ElicitRequestFormParams(
        message=printable("\n\n".join(filter(None, [*lines, shorten(question.diff, MAX_DIFF)]))),
        requested_schema={
            "type": "object",
            "properties": {
                "approve": {"type": "boolean", "title": "Approve"},
                "message": {"type": "string", "title": "Message", "description": hint},
            },
            "required": ["approve"],
        },
    )


def answer_from(question: Question, reply: object) -> Answer:
    """Convert the reply. Only an explicit yes approves, and only an explicit no undoes reviewed work."""
    if not isinstance(reply, types.ElicitResult):
        return NO_ANSWER
    content = (reply.content or {}) if reply.action == "accept" else {}
    if content.get("approve") is True:
        return Answer(True)
    if question.kind == "review" and content.get("approve") is not False:
        return NO_ANSWER
    return refused(question, str(content.get("message") or "").strip())
