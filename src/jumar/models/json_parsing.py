"""JSON from a server or a model, held to what can be stored and sent again."""

import json
import math
from typing import Any

from jumar.core.types.messages import Usage
from jumar.util.text import replace_surrogates, shorten

# Python's parser takes ten times this, which would overflow the stack of whatever walks the value later.
_DEEPEST = 100
_MOST_TOKENS = 10**10


def load_event(event: bytes) -> Any:
    """It may hold NaN and lone surrogates, in fields that nothing reads. Raises `ValueError`."""
    return load(event.decode(errors="replace"))


def load_value(text: str, *, strict: bool = True) -> Any:
    """With finite numbers and whole characters only. Raises `ValueError`."""
    return replace_surrogates(load(text, strict=strict, parse_constant=_finite, parse_float=_finite))


def load(text: str, **options: Any) -> Any:
    """Raises `ValueError`."""
    try:
        value = json.loads(text, **options)
        if text.count("{") + text.count("[") <= _DEEPEST or not _is_too_deep(value):
            return value
    except RecursionError:
        pass
    raise ValueError("it is nested too deeply")


def token_count(value: Any) -> int:
    """Nonsense counts as none: it is no reason to lose a reply."""
    try:
        return count if 0 < (count := int(value or 0)) < _MOST_TOKENS else 0
    except (ValueError, TypeError, OverflowError):
        return 0


def usage_of(prompt: Any, output: Any, read: Any, written: Any = 0) -> Usage | None:
    """For a format whose count of the prompt includes what was cached. None if nothing was counted."""
    prompt, output, read, written = map(token_count, (prompt, output, read, written))
    usage = Usage(max(0, prompt - read - written), output, read, written)
    return usage if usage.total else None


def _finite(digits: str) -> float:
    if not math.isfinite(number := float(digits)):
        raise ValueError(f"{shorten(digits, 30)} is not a JSON number")
    return number


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(_DEEPEST):
        inner = (item for one in level for item in (one.values() if isinstance(one, dict) else one))
        if not (level := [item for item in inner if isinstance(item, dict | list)]):
            return False
    return True
