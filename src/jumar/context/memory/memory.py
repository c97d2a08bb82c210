"""One project's lasting facts, with the user's own and one agent's."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from jumar.context.memory.entries import make_fact
from jumar.context.memory.reminders import reminders
from jumar.context.memory.signals import ROUTINE_TOOLS
from jumar.context.memory.store import Edit, Store, today
from jumar.core.budget import LimitReached, MeteredModel
from jumar.core.events import Event, Remembered, Reminded, ToolFinished
from jumar.core.types.memory import Fact, Kind
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.errors import ModelError, UsageError
from jumar.util.secrets import Secrets
from jumar.util.text import join_truncated, printable, shorten

if TYPE_CHECKING:
    from jumar.context.memory.index import Index
    from jumar.context.memory.meaning import Meaning

T = TypeVar("T")

MAX_CHARS = 500
_CANDIDATES = 50


class Memory:
    def __init__(
        self, state: Path, project_key: str, *, agent: str = "", environ: Mapping[str, str], show: Emit
    ) -> None:
        self.agent = agent
        self.scopes = ["user", "project", *([f"agent:{agent}"] if agent else [])]
        self._store, self._environ, self._show = Store(state, project_key, show), environ, show

    @cached_property
    def meaning(self) -> "Meaning":
        from jumar.context.memory.meaning import Meaning

        return Meaning(self._store, self._show)

    def file(self, scope: str) -> Path:
        return self._store.file(scope)

    def facts(self) -> list[Fact]:
        return [fact for scope in self.scopes for fact in self._store.facts(scope, self._store.read(scope))]

    def search(self, query: str, limit: int = 10) -> list[Fact]:
        return self._indexed(lambda index: self._ranked(index, query, limit)) or []

    def recall(self, task: str, context_window: int, have: Iterable[Event] = ()) -> list[Reminded]:
        """What to tell the model before a task. With its branch as `have`, nothing is told twice."""
        try:
            found = self._indexed(lambda index: (index.preferences(), self._ranked(index, task, _CANDIDATES)))
        except UsageError as error:
            self._show(WarningMessage(f"Going on without memory. {error}"))
            return []
        preferences, relevant = found or ([], [])
        return reminders(preferences, relevant, context_window, have, self._show)

    def add(self, text: str, scope: str = "project", kind: Kind = "preference", session: str = "") -> Fact:
        """For the user's own text. Gives the entry that holds it, which may be an older one."""
        fact = self.entry(text, scope, kind, session)
        with self._store.editing() as edit:
            if not (held := _holding(edit, fact)):
                edit.put(fact)
        self._indexed(lambda index: None)  # now, so that the next start need not
        return held or fact

    def forget(self, what: str) -> list[Fact]:
        """By id, by text, or by a piece of text that only one entry has."""
        facts, piece = self.facts(), " ".join(what.split()).casefold()
        found = [fact for fact in facts if fact.id in (piece, make_fact(what, fact.scope, "fact", "").id)]
        if not found:
            found = [fact for fact in facts if piece and piece in fact.text.casefold()]
            if len(found) != 1:
                ids = f"{len(found):,} entries match ({join_truncated([fact.id for fact in found])})"
                raise UsageError(
                    f"{ids if found else 'No entry matches'} {shorten(printable(what), 80)!r}. "
                    "Give one id from `jumar memory list`."
                )
        with self._store.editing() as edit:
            for fact in found:
                edit.remove(fact)
            for index in self._store.folder.glob("projects/*/index-*"):  # no copy is left behind
                index.unlink(missing_ok=True)
        return found

    def withdraw(self, events: Sequence[Remembered]) -> None:
        """Undo these events, given oldest first: what they saved goes, and what they replaced is back."""
        self._swap([(event.saved, event.replaced) for event in reversed(events)])

    def reinstate(self, events: Sequence[Remembered]) -> None:
        self._swap([(event.replaced, event.saved) for event in events])

    async def learn(
        self,
        model: MeteredModel,
        turn: Sequence[Event],
        session_id: str,
        *,
        piped: bool = True,
        routine_tools: Collection[str] = ROUTINE_TOOLS,
    ) -> Remembered | None:
        """One call. Nothing is awaited after the saving, so a caller can record the event without a gap."""
        from jumar.context.memory import digest, learning, signals

        said, info = signals.own_words(turn, piped=piped), model.model.info
        room = min(info.context_window // 4, 2_000)
        record = digest.digest(turn, said, Secrets(self._environ), room, routine_tools)
        try:
            near = self._indexed(lambda index: self._ranked(index, record, 6) + index.preferences()[::-1])
            shown = list(dict.fromkeys(near or ()))
            saved = digest.numbered(shown, room // 2)
            reply = await model.ask(learning.request(record, saved, info))
            read_other_text = any(isinstance(event, ToolFinished) for event in turn)
            lessons = []
            offered = learning.proposals(reply.message.text, shown[: len(saved)])
            for proposal in islice(offered, learning.MOST_ENTRIES):
                if kept := learning.vetted(proposal, said, read_other_text=read_other_text):
                    scope = "agent" if self.agent and (kept.kind, kept.scope) == ("fact", "project") else None
                    try:
                        fact = self.entry(kept.text, scope or kept.scope, kept.kind, session_id)
                    except UsageError as error:
                        self._show(WarningMessage(f"One thing was not remembered. {error}"))
                    else:
                        lessons.append((fact, kept.replaces))
            return self.keep(lessons)
        except (LimitReached, ModelError, UsageError) as error:
            why = error.ending.text if isinstance(error, LimitReached) else error
            self._show(WarningMessage(f"Nothing was remembered from this task. {why}"))
            return None

    def check(self, text: str) -> None:
        if not text.strip():
            raise UsageError("There is nothing to remember: the text is empty.")
        if len(text) > MAX_CHARS:
            raise UsageError(
                f"An entry holds at most {MAX_CHARS} characters, and this has {len(text):,}. "
                "Split it, or put it in AGENTS.md."
            )
        if secrets := Secrets(self._environ).find(text):
            raise UsageError(
                f"The text seems to hold {secrets[0].what}, and memory keeps no secrets. "
                "Say where the secret is kept instead."
            )

    def entry(self, text: str, scope: str, kind: Kind, session: str) -> Fact:
        """Checked, but not yet stored."""
        self.check(text)
        scope = self.scopes[-1] if scope == "agent" and self.agent else scope
        if scope not in self.scopes:
            raise UsageError(f"There is no scope {scope!r} here. Use {' or '.join(self.scopes)}.")
        if kind not in ("preference", "fact"):
            raise UsageError(f"There is no kind {kind!r}. Use preference or fact.")
        return make_fact(text, scope, kind, today(), re.sub(r"[\s()]", "_", session))

    def keep(self, lessons: Sequence[tuple[Fact, Sequence[Fact]]]) -> Remembered | None:
        """Store each entry in place of those that go with it. None if that changes nothing."""
        if not lessons:
            return None
        saved: list[Fact] = []
        replaced: list[Fact] = []
        with self._store.editing() as edit:
            for fact, outdated in lessons:
                if _holding(edit, fact):
                    continue
                for old in (*outdated, fact):
                    stored = edit.stored(old)
                    if stored and (stored.kind == "fact" or fact.kind == "preference"):
                        edit.remove(stored)
                        if stored in saved:
                            saved.remove(stored)
                        else:
                            replaced.append(stored)
                edit.put(fact)
                saved.append(fact)
        self._indexed(lambda index: None)
        return Remembered(tuple(saved), tuple(replaced)) if saved else None

    def _swap(self, steps: Sequence[tuple[Sequence[Fact], Sequence[Fact]]]) -> None:
        if not steps:
            return
        with self._store.editing() as edit:
            for going, coming in steps:
                for fact in going:
                    if edit.stored(fact) == fact:  # and not someone else's entry with the same words
                        edit.remove(fact)
                for fact in coming:
                    if not _holding(edit, fact):
                        edit.put(fact)

    def _indexed(self, use: Callable[["Index"], T]) -> T | None:
        files = {scope: self._store.read(scope) for scope in self.scopes}
        if not any(files.values()):
            return None
        from jumar.context.memory.index import with_index

        return with_index(self._store, files, self._show, use)

    def _ranked(self, index: "Index", query: str, limit: int) -> list[Fact]:
        by_words = index.matches(query, max(limit, _CANDIDATES))
        if self.meaning.on and query.strip():
            try:
                return self.meaning.rank(query, index.everything(), by_words)[:limit]
            except UsageError as error:
                self._show(WarningMessage(f"Memory is ranked by words alone. {error}"))
        return [fact for fact, _ in by_words[:limit]]


def _holding(edit: Edit, fact: Fact) -> Fact | None:
    """An entry that says as much already, at least as widely and as firmly."""
    for scope in dict.fromkeys([fact.scope, "user"]):
        stored = edit.stored(make_fact(fact.text, scope, fact.kind, fact.date))
        if stored and stored.kind in (fact.kind, "preference"):
            return stored
    return None
