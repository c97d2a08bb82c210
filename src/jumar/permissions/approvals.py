"""Putting a question to the session's one approver, on the record."""

import asyncio
import inspect
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jumar.core.events import ApprovalAnswered, ApprovalAsked, Event, ModelReplied, TurnResumed
from jumar.core.journal_queries import latest
from jumar.core.log import EventLog
from jumar.core.protocols.approval import NO_ANSWER, Answer, Approver, Pause, Question
from jumar.util.errors import UsageError
from jumar.util.text import replace_surrogates

NOBODY = NO_ANSWER.message
_CAN_WAIT = ("tool", "plan", "review")
"""The others come from a running command, or before the session has begun."""


class Approvals:
    def __init__(self, approver: Approver | None, log: EventLog) -> None:
        self._approver = approver
        self._log = log
        self.turn = asyncio.Lock()
        self._given: dict[bytes, Answer] = {}

    async def ask(self, question: Question, *, defer: bool = False) -> Answer:
        if answer := self._given.pop(_essence(question), None):
            return answer
        asked = self._log.record(ApprovalAsked(question))
        if defer:
            raise Pause
        try:
            answer = await self._answer(asked.question)
        except Pause:
            if question.kind in _CAN_WAIT:
                raise
            answer = NO_ANSWER
        if question.kind == "review" and answer is NO_ANSWER:
            raise Pause
        return _canonical(self._log.record(ApprovalAnswered(asked.id, answer)).answer)

    async def _answer(self, question: Question) -> Answer:
        if self._approver is None:
            return NO_ANSWER
        asking = self._approver(question)
        if not (inspect.isawaitable(asking) and isinstance(answer := await asking, Answer)):
            raise UsageError("The approver must be an async function that returns a jumar.Answer.")
        return _canonical(answer)

    def recall(self, turn: Sequence[Event]) -> None:
        """What was answered while no process ran, or just before a kill, is not asked again."""
        self._given = {}
        for event in reversed(turn):
            if isinstance(event, ModelReplied) and event.purpose == "work":
                break
            if isinstance(event, ApprovalAnswered):
                asked = self._log.events[event.asked - 1]
                if isinstance(asked, ApprovalAsked) and asked.question.kind in _CAN_WAIT:
                    self._given.setdefault(_essence(asked.question), _canonical(event.answer))


def pending_question(turn: Sequence[Event]) -> ApprovalAsked | None:
    """What a paused turn waits for."""
    answered = {event.asked for event in turn if isinstance(event, ApprovalAnswered)}
    resumed = latest(turn, TurnResumed)
    for event in turn:
        is_open = event.id > (resumed.id if resumed else 0) and event.id not in answered
        if is_open and isinstance(event, ApprovalAsked) and event.question.kind in _CAN_WAIT:
            return event
    return None


def _canonical(answer: Answer) -> Answer:
    """Turn a copy of `NO_ANSWER`, such as the journal holds, back into the constant."""
    return NO_ANSWER if answer == NO_ANSWER else answer


def _essence(question: Question) -> bytes:
    """What an answer is bound to: the very call, or the very diff."""
    subject = "" if question.kind == "review" else question.subject
    return msgspec.json.encode(
        replace_surrogates(msgspec.to_builtins(replace(question, reason="", subject=subject)))
    )
