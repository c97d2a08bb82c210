"""The interface for asking the user for approval. Questions are plain data, so any front end can ask."""

from typing import Any, Literal, Protocol

from msgspec import Struct

from jumar.core.types.messages import ToolCall

_TITLES = {
    "tool": "Allow this?",
    "network": "Allow this host?",
    "trust": "Trust this directory?",
    "check": "Run this check?",
    "download": "Download this model?",
    "plan": "Go ahead with this plan?",
    "review": "Accept this work?",
}


class Question(Struct, frozen=True, omit_defaults=True):
    """A request for the user's approval."""

    kind: Literal["tool", "network", "check", "download", "trust", "plan", "review"]
    subject: str
    """Exactly what would happen: the command, the path, the model."""
    reason: str
    """Why it is asked."""
    call_id: str = ""
    rules: tuple[str, ...] = ()
    """The allow rules that the answer "always" would save. With none, that answer is not offered."""
    diff: str = ""
    """The changes, for a review."""
    call: ToolCall | None = None
    """The call as it would run, after any hook has changed it."""

    @property
    def title(self) -> str:
        return _TITLES[self.kind]


class Answer(Struct, frozen=True, omit_defaults=True):
    """The user's answer to a `Question`."""

    approved: bool
    message: str = ""
    """Feedback for the model, with a refusal. Work that is refused in review with no feedback is undone."""
    always: bool = False
    arguments: dict[str, Any] | None = None
    """When approving a call: arguments to run it with instead of its own."""
    expired: bool = False
    """Nobody answered in time, so this refusal is not a person's."""


NO_ANSWER = Answer(False, "Nobody is there to approve it.")
"""What an approver returns when there is no user to ask. Test for it with `is`."""


class ArgumentsAmended(Exception):
    """Raised when the user has changed a call's arguments, so that the call is judged again."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.arguments = arguments


class Pause(Exception):
    """Raised by an approver to stop the run, which resumes once the question is answered."""


class Approver(Protocol):
    """An async function that puts a question to the user."""

    async def __call__(self, question: Question, /) -> Answer: ...
