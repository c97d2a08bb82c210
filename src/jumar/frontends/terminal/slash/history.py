"""Commands that move within a session's history, or to another session."""

import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jumar.core.events import TurnStarted
from jumar.core.journal_queries import latest, net_changes
from jumar.frontends.shared.rewinds import describe_outcome, describe_rewind
from jumar.session.session import Session
from jumar.storage.archive import Archive
from jumar.storage.history import History, Rewind
from jumar.storage.session_storage import require_checkpoint
from jumar.util.errors import UsageError
from jumar.util.text import pluralize, shorten

if TYPE_CHECKING:
    from jumar.frontends.terminal.chat import Chat

_SCOPES = (("Files and conversation", ""), ("Files only", ""), ("Conversation only", ""))


async def undo(chat: "Chat", _: str) -> None:
    await _require_a_turn(chat, "There is no turn to undo.")
    history = await chat.controls.history_for_planning()
    await _restore(chat, history, await history.plan_undo())


async def redo(chat: "Chat", _: str) -> None:
    history = await chat.controls.history_for_planning()
    await _restore(chat, history, await history.plan_redo())


async def rewind(chat: "Chat", given: str) -> None:
    if given and not ((number := given.lstrip("#")).isdecimal() and len(number) < 12):
        raise UsageError("A checkpoint is a number. /rewind alone lists the prompts to go back to.")
    checkpoint = int(number) if given else await _pick_checkpoint(chat)
    if given:
        await chat.controls.open()
        require_checkpoint(chat.controls.events, int(number))
    if checkpoint is None or (scope := await chat.view.choose("What goes back?", _SCOPES)) is None:
        return
    history = await chat.controls.history_for_planning()
    await _restore(chat, history, await history.plan(checkpoint, files=scope != 2, conversation=scope != 1))


async def _pick_checkpoint(chat: "Chat") -> int | None:
    await _require_a_turn(chat, "There is nothing to go back to yet.")
    branch = await chat.controls.branch()
    starts = [index for index, event in enumerate(branch) if isinstance(event, TurnStarted)]
    rows, checkpoints = [], []
    for start, end in reversed(list(zip(starts, [*starts[1:], len(branch)], strict=True))):
        turn, changed = branch[start], len(net_changes(branch[start:end]))
        assert isinstance(turn, TurnStarted)
        rows.append((_title(turn.prompt), _ago(turn.at) + f", {pluralize(changed, 'file')}" * bool(changed)))
        checkpoints.append(turn.parent)
    index = await chat.view.choose("Go back to before which prompt?", rows)
    return None if index is None else checkpoints[index]


async def _restore(chat: "Chat", history: History, planned: Rewind) -> None:
    view = chat.view
    for text, style in describe_rewind(planned):
        view.say(text, style)
    if chat.controls.has_jobs:
        view.say("This ends the background jobs.", "yellow")
    if await view.choose("Go ahead?", [("Yes", ""), ("No", "")]) != 0:
        view.say("Nothing was changed.")
    else:
        await chat.controls.configure()
        for text, style in describe_outcome(planned, history.apply(planned), "/redo"):
            view.say(text, style)
        if planned.conversation and planned.kind == "rewind":
            view.offer_draft(planned.prompt)
    await chat.controls.open()


async def fork(chat: "Chat", _: str) -> None:
    await _require_a_turn(chat, "There is nothing to fork yet.")
    original = chat.session.id
    await chat.switch(await chat.session.fork())
    await chat.controls.open()
    chat.view.say(f"This is now a copy, in the same folder. /resume {original[:8]} returns to the original.")


async def resume(chat: "Chat", name: str) -> None:
    stores = Archive(chat.given.variables).stores
    if not name:
        stored = stores.sessions(str(chat.root), lambda text: chat.view.say(text, "yellow"))
        if not (others := [one for one in stored if one.id != chat.session.id]):
            raise UsageError("No other session has worked in this folder.")
        rows = [(_title(one.title), f"{_ago(one.updated)}, {one.id[:8]}") for one in others]
        if (index := await chat.view.choose("Take up which session?", rows)) is None:
            return
        name = others[index].id
    if stores.find(name).id == chat.session.id:
        raise UsageError("That is this session.")
    anew = {"continue_latest": False, "fork": False, "resume_at": None, "session_id": None, "persist": True}
    await chat.switch(Session(replace(chat.given, resume=name, **anew)))
    await chat.take_up()


async def _require_a_turn(chat: "Chat", otherwise: str) -> None:
    if not chat.controls.options.persist:
        raise UsageError("This session is not stored (--no-session-persistence), so it has no history.")
    if latest(await chat.controls.branch(), TurnStarted) is None:
        raise UsageError(otherwise)


def _title(prompt: str) -> str:
    return shorten(" ".join(prompt[:500].split()), 70)


def _ago(at: float) -> str:
    seconds = time.time() - at
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= length:
            return f"{pluralize(int(seconds // length), unit)} ago"
    return "just now"
