"""What hooks know of an agent."""

from pathlib import Path
from typing import Protocol

from jumar.bootstrap.environment import ExecutionEnvironment
from jumar.bootstrap.services import SessionServices
from jumar.core.events import Reminded
from jumar.core.log import EventLog
from jumar.core.protocols.agent_definition import AgentDefinition


class HookedAgent(Protocol):
    """The agent that a hook event is about."""

    services: SessionServices
    definition: AgentDefinition
    environment: ExecutionEnvironment
    log: EventLog
    notes: list[Reminded]

    @property
    def is_subagent(self) -> bool: ...

    @property
    def cwd(self) -> Path: ...

    def record_notes(self) -> None: ...
