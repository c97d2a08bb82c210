"""A question as a permission request, and the editor's choice as an answer."""

from typing import Any

from acp import schema

from jumar.core.protocols.approval import Answer, Pause, Question
from jumar.frontends.acp.calls import text_content
from jumar.frontends.shared.questions import refused
from jumar.frontends.shared.wording import fenced
from jumar.util.text import printable, shorten

_YES_AND_NO = {
    "trust": ("Trust this folder", "Go on without"),
    "plan": ("Go ahead", "Keep planning"),
    "review": ("Accept", "Reject and undo"),
}


def choices(question: Question) -> list[schema.PermissionOption]:
    yes, no = _YES_AND_NO.get(question.kind, ("Allow once", "Reject"))
    always = printable(f"Always allow {', '.join(question.rules)}")
    offered: list[tuple[object, str, str, schema.PermissionOptionKind]] = [
        (True, "allow", yes, "allow_always" if question.kind == "trust" else "allow_once"),
        (question.rules, "always", always, "allow_always"),
        # Before "reject", so that an editor's shortcut for the first refusal never undoes the work.
        (question.kind == "review", "revise", "Say what to change", "reject_once"),
        (True, "reject", no, "reject_once"),
    ]
    return [
        schema.PermissionOption(option_id=id, name=name, kind=kind) for due, id, name, kind in offered if due
    ]


def details(question: Question) -> list[Any]:
    """The subject is shown whole, since a title is cut short."""
    subject = question.subject if question.kind in ("plan", "review") else fenced(question.subject)
    diff = question.diff and fenced(shorten(question.diff, 100_000), "diff")
    return [text_content(text) for text in (printable(question.reason), subject, diff) if text]


def answer_for(question: Question, choice: str) -> Answer:
    """Anything that was not offered is a refusal."""
    if choice == "allow" or (choice == "always" and question.rules):
        return Answer(True, always=choice == "always")
    if question.kind != "review" or choice == "reject":
        return refused(question)
    raise Pause  # the next prompt goes on with this turn
