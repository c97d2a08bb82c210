"""How a session is set up: the public options, and those that only our front ends and crews give."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from jumar.core.protocols.agent_definition import AgentDefinition
from jumar.core.types.mcp import Tunnel
from jumar.options import public as public_options

PRIVILEGED = (
    *("sandbox", "permission_mode", "allowed_tools", "add_dirs"),
    *("allow_ports", "publish_ports", "setting_sources"),
)
PERSISTED = (
    *PRIVILEGED,
    *("model", "check", "protect", "fix", "disallowed_tools", "check_rounds", "check_timeout"),
    *("max_turns", "max_tokens", "max_seconds", "max_budget_usd", "json_schema"),
    *("fallback_model", "effort", "thinking", "max_thinking_tokens", "system_prompt", "append_system_prompt"),
    *("memory", "compaction", "plan", "planning_model", "reasoning", "max_reasoning_attempts"),
    *("guided", "review", "team", "tools", "agent", "strict_mcp_config", "callers_check"),
    *("auto_check", "allow_known_failures", "allow_test_changes", "target"),
)
"""What a resumed session goes on with."""


class SessionConfig(public_options.Options, frozen=True, kw_only=True):
    """A new option begins here, where it may still change."""

    callers_check: str | None = None
    """The check, if a server's client chose it. The paths that it names then open nothing."""
    conversational: bool = False
    """A person reads each answer, so a turn that changes nothing needs no verdict."""
    ask_known_failures: Callable[[Sequence[str]], Awaitable[bool]] | None = None
    """Asks whether the tests that fail in the baseline may go on failing, if no option says."""
    usual_mode: str = "sandboxed"
    """For when neither `permission_mode` nor the settings name one."""
    piped: bool = True
    """The prompt may hold text that is not the user's own, which must not become a standing preference."""
    skills: Sequence[str] | None = None
    """Which skills the model may load."""
    agents: Sequence[AgentDefinition] = ()
    role: AgentDefinition | None = None
    """What the main agent is, in place of the usual one."""
    mcp_wait: float | None = None
    """How many seconds the first request waits for MCP servers. None is the usual bound."""
    mcp_tunnel: Tunnel | None = None
    """Carries the messages of the servers of type `sdk`."""

    def __post_init__(self) -> None:
        public_options.validate(self)

    @property
    def variables(self) -> Mapping[str, str]:
        return os.environ if self.environ is None else self.environ

    def to_carry(self) -> dict[str, Any]:
        """As plain data."""
        usual = SessionConfig()
        values = {name: getattr(self, name) for name in PERSISTED}
        for name in ("model", "planning_model"):
            values[name] = values[name] if isinstance(values[name], str) else None
        values["add_dirs"] = [str(Path(folder).expanduser().resolve()) for folder in self.add_dirs]
        plain = {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}
        return {name: value for name, value in plain.items() if not is_unset(value, getattr(usual, name))}


def is_unset(value: object, usual: object) -> bool:
    return value == usual or (value == [] and usual == ())


def to_config(given: public_options.Options) -> SessionConfig:
    if isinstance(given, SessionConfig):
        return given
    return SessionConfig(**asdict(given) | (implied_by_bare(given.memory) if given.bare else {}))


def implied_by_bare(memory: bool | None) -> dict[str, Any]:
    return {"memory": bool(memory), "strict_mcp_config": True}
