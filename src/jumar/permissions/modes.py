"""The permission modes, which settle the calls that no rule decides."""

from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.errors import UsageError

MODES = ("sandboxed", "default", "acceptEdits", "plan", "dontAsk", "bypassPermissions")


def resolve_mode(name: str, emit: Emit) -> str:
    """Return the mode that a name or one of Claude Code's aliases stands for."""
    name = name.strip()
    if name == "manual":
        return "default"
    if name == "auto":
        emit(WarningMessage("jumar has no classifier for the permission mode auto, so sandboxed is used."))
        return "sandboxed"
    if name not in MODES:
        raise UsageError(f"There is no permission mode named {name!r}. Choose one of {', '.join(MODES)}.")
    return name
