"""Asking a person. A question is plain data, so anything can carry it to them."""

from typing import Any, Literal, Protocol

from msgspec import Struct

from jumar.core.types.messages import ToolCall

_TITLES = {
    "tool": "Allow this?",
    "network": "Allow this host?",
    "trust": "Trust this folder?",
    "check": "Run this check?",
    "download": "Download this model?",
    "plan": "Go ahead with this plan?",
    "review": "Accept this work?",
}


class Question(Struct, frozen=True, omit_defaults=True):
    kind: Literal["tool", "network", "check", "download", "trust", "plan", "review"]
    subject: str
    """Exactly what would happen: the command, the path, the model."""
    reason: str
    """Why it is asked."""
    call_id: str = ""
    rules: tuple[str, ...] = ()
    """The allow rules that the answer "always" would save. With none, that answer is not offered."""
    diff: str = ""
    """With a review."""
    call: ToolCall | None = None
    """As it would run, after any hook has changed it."""

    @property
    def title(self) -> str:
        return _TITLES[self.kind]


class Answer(Struct, frozen=True, omit_defaults=True):
    approved: bool
    message: str = ""
    """For the model, with a refusal. Work refused in review goes back with it, or with none is undone."""
    always: bool = False
    arguments: dict[str, Any] | None = None
    """With the approval of a call: the input that is to take the place of its own."""


NO_ANSWER = Answer(False, "Nobody is there to approve it.")
"""What an approver returns when there is no user to ask. Test for it with `is`."""


class Amended(Exception):
    """The call is to be judged anew, with these arguments."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.arguments = arguments


class Pause(Exception):
    """An approver raises it to have the run stop, and go on when the question is answered."""


class Approver(Protocol):
    async def __call__(self, question: Question, /) -> Answer: ...
