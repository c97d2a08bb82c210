"""What the Agent tool needs in order to hand a task to a helper."""

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from jumar.core.events import AgentEnded


class SubagentRequest(Struct, frozen=True):
    helper: str
    prompt: str
    description: str = ""
    model: str | None = None
    isolated: bool = False


class Spawner(Protocol):
    @property
    def helpers(self) -> Mapping[str, str]:
        """Each one's name, and when to use it."""
        ...

    def runs_apart(self, assignment: SubagentRequest) -> bool:
        """Whether it may run beside others, since it only reads, or works in a copy."""
        ...

    async def run(self, assignment: SubagentRequest, call_id: str) -> AgentEnded:
        """Goes on with the helper that this call has begun, if there is one."""
        ...
