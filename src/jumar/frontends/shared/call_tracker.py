"""Pairs tool results with the calls that they answer."""

from jumar.core.events import ModelReplied, ToolFinished, ToolStarted
from jumar.core.types.messages import ToolCall


class CallTracker:
    """Follows a session's events, and remembers each tool call until its result arrives."""

    def __init__(self) -> None:
        self._calls: dict[tuple[str, str], ToolCall] = {}

    def on_event(self, event: object) -> ToolCall | None:
        """For a `ToolFinished`, returns the call that it ends, if that is known."""
        match event:
            case ModelReplied():
                self._calls |= {(event.agent, call.id): call for call in event.message.calls}
            case ToolStarted(call=ToolCall() as call):  # the harness made or changed the call
                self._calls[event.agent, event.call_id] = call
            case ToolFinished():
                return self._calls.pop((event.agent, event.result.call_id), None)
        return None

    def get(self, agent: str, call_id: str) -> ToolCall | None:
        return self._calls.get((agent, call_id))

    def agent_of(self, call_id: str) -> str:
        """Returns the subagent that made an unfinished call, or "" for the main agent."""
        return next((agent for agent, id in reversed(self._calls) if id == call_id), "")
