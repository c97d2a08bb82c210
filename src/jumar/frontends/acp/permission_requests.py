"""Converts a question to an ACP permission request, and the editor's choice to an answer."""

from typing import Any

from acp import schema

from jumar.core.protocols.approval import Answer, Pause, Question
from jumar.frontends.acp.content import text_content
from jumar.frontends.shared.wording import code_block, refusal_answer
from jumar.util.text import printable, shorten

_YES_AND_NO = {
    "trust": ("Trust this directory", "Continue without trust"),
    "plan": ("Go ahead", "Keep planning"),
    "review": ("Accept", "Reject and undo"),
}


def permission_options(question: Question) -> list[schema.PermissionOption]:
    yes, no = _YES_AND_NO.get(question.kind, ("Allow once", "Reject"))
    options = [_option("allow", yes, "allow_always" if question.kind == "trust" else "allow_once")]
    if rules := ", ".join(question.rules):
        options.append(_option("always", printable(f"Always allow {rules}"), "allow_always"))
    if question.kind == "review":
        # Before "reject", so that an editor's shortcut for the first refusal never undoes the work.
        options.append(_option("revise", "Say what to change", "reject_once"))
    return [*options, _option("reject", no, "reject_once")]


def _option(id: str, name: str, kind: schema.PermissionOptionKind) -> schema.PermissionOption:
    return schema.PermissionOption(option_id=id, name=name, kind=kind)


def question_details(question: Question) -> list[Any]:
    """Return the reason, the subject and the diff in full, since a title is truncated."""
    subject = question.subject if question.kind in ("plan", "review") else code_block(question.subject)
    diff = question.diff and code_block(shorten(question.diff, 100_000), "diff")
    return [text_content(text) for text in (printable(question.reason), subject, diff) if text]


def answer_for(question: Question, choice: str) -> Answer:
    """Convert the editor's choice. Anything that was not offered is a refusal."""
    if choice == "allow" or (choice == "always" and question.rules):
        return Answer(True, always=choice == "always")
    if question.kind != "review" or choice == "reject":
        return refusal_answer(question)
    raise Pause  # the next prompt continues this turn
