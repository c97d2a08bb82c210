"""Turns the user's refusal into an answer, in the same way in every front end."""

from jumar.core.protocols.approval import Answer, Question


def refusal_answer(question: Question, text: str = "") -> Answer:
    """Returns the answer for a "no". Reviewed work is sent back with the text, or undone if there is none."""
    if question.kind == "review":
        return Answer(False, text)
    return Answer(False, f"The user said: {text}" if text else "The user said no.")
