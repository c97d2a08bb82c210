"""What stands behind the Memory tool."""

from jumar.context.memory.memory import Memory
from jumar.context.memory.reminders import NOTES, as_line
from jumar.core.journal_queries import last_turn
from jumar.core.log import EventLog


class SessionNotebook:
    """`piped` is False only when it is known that no piped input was added to the prompt."""

    def __init__(self, memory: Memory, log: EventLog, session_id: str, *, piped: bool = True) -> None:
        self._memory, self._log, self._session_id, self._piped = memory, log, session_id, piped

    def save(self, text: str, scope: str) -> str:
        from jumar.context.memory.learning import Proposal, vetted
        from jumar.context.memory.signals import own_words

        self._memory.check(text)
        said = own_words(last_turn(self._log.branch()), piped=self._piped)
        if scope == "agent" and not self._memory.agent:
            scope = "project"
        kept = vetted(Proposal(text, "fact", scope), said, read_other_text=True)
        assert kept  # only what claims to be a preference is ever turned down
        fact = self._memory.entry(kept.text, kept.scope, kept.kind, self._session_id)
        if not (change := self._memory.keep([(fact, ())])):
            return "That is already saved."
        self._log.record(change)
        if fact.kind == "preference":
            return f"Saved as a standing preference ({fact.scope}), in the user's words: {fact.text}"
        return f"Saved as a note ({fact.scope}), which related tasks will be shown."

    def search(self, query: str) -> str:
        found = self._memory.search(query, 8)
        lines = []
        for kind, heading in (("preference", "The user's standing preferences:"), ("fact", NOTES)):
            if of_kind := [as_line(fact) for fact in found if fact.kind == kind]:
                lines += [heading, *of_kind]
        return "\n".join(lines) or "Nothing that is saved matches. Other words may."
