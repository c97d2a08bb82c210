"""Implements the Memory tool's operations for a session."""

from jumar.context.memory.learning_signals import extract_user_texts
from jumar.context.memory.memory import Memory
from jumar.context.memory.proposals import MemoryProposal, vet_proposal
from jumar.context.memory.reminders import NOTES_HEADING, format_fact
from jumar.core.journal_queries import last_turn
from jumar.core.log import EventLog


class SessionMemory:
    """Saves and searches memory for a model. Pass `piped=False` only if no input was piped in."""

    def __init__(self, memory: Memory, log: EventLog, session_id: str, *, piped: bool = True) -> None:
        self._memory = memory
        self._log = log
        self._session_id = session_id
        self._piped = piped

    def save(self, text: str, scope: str) -> str:
        self._memory.validate_text(text)
        user_texts = extract_user_texts(last_turn(self._log.branch()), piped=self._piped)
        if scope == "agent" and not self._memory.agent:
            scope = "project"
        proposal = vet_proposal(MemoryProposal(text, "fact", scope), user_texts, saw_tool_output=True)
        assert proposal  # only a proposed preference can be rejected
        fact = self._memory.new_entry(proposal.text, proposal.scope, proposal.kind, self._session_id)
        event = self._memory.save_entries([(fact, ())])
        if not event:
            return "That is already saved."
        self._log.record(event)
        if fact.kind == "preference":
            return f"Saved as a standing preference ({fact.scope}), in the user's words: {fact.text}"
        return f"Saved as a note ({fact.scope}), to be shown on related tasks."

    def search(self, query: str) -> str:
        found = self._memory.search(query, 8)
        lines = []
        for kind, heading in (("preference", "The user's standing preferences:"), ("fact", NOTES_HEADING)):
            if of_kind := [format_fact(fact) for fact in found if fact.kind == kind]:
                lines += [heading, *of_kind]
        return "\n".join(lines) or "No saved entry matches. Try other words."
