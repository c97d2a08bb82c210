"""The few things about an open session that change while it runs."""

from jumar.core.budget import Budget
from jumar.core.events import AgentStarted, Configured
from jumar.core.log import EventLog


class SessionState:
    """The mutable state that all of a session's agents share."""

    def __init__(self, log: EventLog, mode: str, default_mode: str, inbox: list[str], *, piped: bool) -> None:
        self._log = log
        self._mode = mode
        self._mode_after_plan = default_mode if mode == "plan" else mode
        self.inbox = inbox
        """The user's messages that the main agent has not yet seen."""
        self.piped = piped
        """Whether the current prompt may hold text that is not the user's own."""
        self.budget = Budget()
        """The running turn's budget."""
        self.subagents_running = 0
        self._subagents_started = sum(isinstance(event, AgentStarted) for event in log.events)

    @property
    def mode(self) -> str:
        """The permission mode."""
        return self._mode

    @property
    def mode_after_plan(self) -> str:
        return self._mode_after_plan

    def set_mode(self, mode: str) -> None:
        """Change the permission mode, and journal the change."""
        self._mode = mode
        if mode != "plan":
            self._mode_after_plan = mode
        self._log.record(Configured({"permission_mode": mode}))

    def next_subagent_number(self) -> int:
        self._subagents_started += 1
        return self._subagents_started
