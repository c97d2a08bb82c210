"""What an agent is made from, whether Markdown, a flag or Python defined it."""

from typing import Literal

from msgspec import Struct

from jumar.core.protocols.model import Model

AgentAccess = Literal["write", "run", "read"]
"""`read`: its workspace is read-only. `run`: commands may write, but tracked files are put back."""


class AgentDefinition(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    description: str = ""
    """Tells a parent when to use it."""
    prompt: str = ""
    tools: tuple[str, ...] | None = None
    """None stands for all of its parent's."""
    disallowed_tools: tuple[str, ...] = ()
    model: str | Model | None = None
    access: AgentAccess = "write"
    isolated: bool = False
    """It works in a copy of the workspace, which is merged back."""
    max_turns: int | None = None
    skills: tuple[str, ...] = ()
    """Loaded before its first step."""
    remembers: bool = True
    own_memory: bool = False
    leads: bool = False
    """Its helpers bring their own tools, within the session's. Any other agent's have at most its own."""
    resumable: bool = True
    reasoning_attempts: int = 0
    source: str = ""
