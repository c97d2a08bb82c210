"""`jumar.Options`: what a program may choose for a session. Every field here is kept for good."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from jumar.core.protocols.approval import Approver
from jumar.core.protocols.model import Model
from jumar.core.protocols.tool import Tool
from jumar.core.types.hooks import Hook
from jumar.options.spelling import in_library_words
from jumar.util.errors import UsageError

_PATH: Any = str | os.PathLike
_ABOVE_ZERO = "max_turns max_tokens max_seconds max_budget_usd check_timeout max_reasoning_attempts"
_KINDS: dict[str, tuple[Any, str]] = {
    "a string": (
        str | None,
        "check sandbox permission_mode resume session_id fallback_model effort system_prompt agent",
    ),
    "text": (str, "append_system_prompt"),
    "a folder's path": (_PATH, "workspace"),
    "a file's path": (_PATH | None, "debug_file"),
    "a whole number": (int | None, "resume_at max_thinking_tokens"),
    "a count": (int, "check_rounds"),
    "a dict": (Mapping | None, "json_schema hooks environ"),
    "True or False": (
        bool | None,
        "fix guided trust continue_latest fork persist thinking memory compaction plan reasoning review team "
        "bare strict_mcp_config debug auto_check allow_known_failures allow_test_changes",
    ),
}
_LISTS: dict[str, tuple[Any, str]] = {
    "strings": (
        str,
        "protect target allowed_tools disallowed_tools settings setting_sources tools mcp_config",
    ),
    "paths": (_PATH, "add_dirs"),
    "numbers": (int, "allow_ports publish_ports"),
    "functions under jumar's @tool": (object, "custom_tools"),
}
_MAY_BE_NONE = ("setting_sources", "tools")


class Options(Struct, frozen=True, kw_only=True):
    """Most fields are the command-line flag of the same name."""

    model: str | Model | None = None
    workspace: str | Path = "."
    check: str | None = None
    protect: Sequence[str] = ()
    auto_check: bool | None = None
    """Find the project's check, as `fix` does. None, here and in the next two, leaves it to the settings."""
    allow_known_failures: bool | None = None
    """Tests that failed in the baseline may still fail."""
    allow_test_changes: bool | None = None
    """Existing tests and snapshots may change without lowering the verdict."""
    target: Sequence[str] = ()
    """Tests whose id contains one of these must pass. Implies `allow_known_failures`."""
    fix: bool = False
    """Work as `jumar fix` does: find the check, protect the tests, and lead a small model."""
    guided: bool = True
    """Without it, `fix` starts even a small model in the loop."""
    sandbox: str | None = None
    permission_mode: str | None = None
    allowed_tools: Sequence[str] = ()
    disallowed_tools: Sequence[str] = ()
    add_dirs: Sequence[str | Path] = ()
    allow_ports: Sequence[int] = ()
    publish_ports: Sequence[int] = ()
    settings: Sequence[str] = ()
    setting_sources: Sequence[str] | None = None
    trust: bool = False
    max_turns: int | None = None
    max_tokens: int | None = None
    max_seconds: float | None = None
    check_rounds: int = 4
    check_timeout: float = 600
    resume: str | None = None
    """A stored session's id, or the start of one. Its options hold where none is given here."""
    continue_latest: bool = False
    resume_at: int | None = None
    fork: bool = False
    session_id: str | None = None
    store: Literal["json", "sqlite"] | None = None
    persist: bool = True
    """Without it nothing of the session is kept, so it can neither pause nor be undone."""
    max_budget_usd: float | None = None
    fallback_model: str | None = None
    effort: str | None = None
    thinking: bool | None = None
    max_thinking_tokens: int | None = None
    json_schema: dict[str, Any] | None = None
    system_prompt: str | None = None
    append_system_prompt: str = ""
    memory: bool | None = None
    compaction: bool | None = None
    plan: bool = False
    planning_model: str | Model | None = None
    reasoning: bool = False
    max_reasoning_attempts: int = 3
    review: bool = False
    team: bool = False
    tools: Sequence[str] | None = None
    """Which of the built-in tools exist."""
    bare: bool = False
    """No instructions, memory, agents, skills, hooks or MCP servers but the managed and the given ones."""
    custom_tools: Sequence[Tool] = ()
    agent: str | None = None
    hooks: Mapping[str, Sequence[Hook]] | None = None
    """Callbacks by event name. They run beside the hooks in the settings."""
    mcp_config: Sequence[str] = ()
    """More MCP servers, each a file or JSON. It may hold keys."""
    strict_mcp_config: bool = False
    debug: bool = False
    debug_file: str | Path | None = None
    approver: Approver | None = None
    """Answers questions. With none, whatever would ask is denied."""
    environ: Mapping[str, str] | None = None
    """Used in place of `os.environ`: for keys, for `JUMAR_HOME`, and as the base of commands' environment."""

    def __post_init__(self) -> None:
        with in_library_words():
            validate(self)


def validate(options: Options) -> None:
    if fault := next(_wrong_types(options), None) or next(_wrong_values(options), None):
        raise UsageError(fault)


def _wrong_types(options: Options) -> Iterator[str]:
    for wanted, (kind, names) in _KINDS.items():
        for name in names.split():
            if not isinstance(value := getattr(options, name), kind):
                yield f"{name} takes {wanted}, not {type(value).__name__}."
    for wanted, (kind, names) in _LISTS.items():
        for name in names.split():
            if isinstance(value := getattr(options, name), str):
                yield f"{name} takes a list: [{value!r}]."
            elif value is None and name in _MAY_BE_NONE:
                continue
            elif not isinstance(value, Sequence) or not all(isinstance(item, kind) for item in value):
                yield f"{name} takes a list of {wanted}."
    for model in (options.model, options.planning_model):
        if not (isinstance(model, str | None) or hasattr(model, "reply")):
            yield 'Options takes a model\'s name, such as "anthropic/sonnet". An LLM is for a Crew.'
    if not all(hasattr(tool, "spec") for tool in options.custom_tools):
        yield "custom_tools takes functions under jumar's @tool."
    if options.approver is not None and not callable(options.approver):
        yield "approver takes an async function from a Question to an Answer."
    if not all(isinstance(text, str) for pair in (options.environ or {}).items() for text in pair):
        yield "environ takes names and values that are strings."


def _wrong_values(options: Options) -> Iterator[str]:
    for name in _ABOVE_ZERO.split():
        value = getattr(options, name)
        if value is not None and not (isinstance(value, int | float) and 0 < value < 10**15):
            yield f"--{name.replace('_', '-')} must be a number above 0, not {value!r}."
    if options.store not in (None, "json", "sqlite"):
        yield f"There is no store named {options.store!r}. Choose json or sqlite."
    if options.resume is not None and options.continue_latest:
        yield "Give --resume or --continue, not both."
    if not options.persist and (options.resume is not None or options.continue_latest) and not options.fork:
        yield "A stored session stays stored. Add --fork-session to go on without storing."
    if options.check_rounds < 0:
        yield f"--check-rounds must be 0 or more, not {options.check_rounds}."
    if options.check is not None and not options.check.strip():
        yield "--check is empty. Give the command that runs your tests."
    if not all(text.strip() for text in options.target):
        yield "--target is empty. Give a part of a test's id, such as its name or file."
    for port in (*options.allow_ports, *options.publish_ports):
        if not 0 < port < 65536:
            yield f"{port} is not a port. Give a number from 1 to 65535."
