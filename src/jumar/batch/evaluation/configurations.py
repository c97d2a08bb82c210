"""The configurations that an evaluation compares, written as `loop,planning=on,model=openai/NAME`."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from jumar.options.config import SessionConfig
from jumar.util.errors import UsageError

_STYLES = ("guided", "loop", "team")
_SWITCHES = {"planning": "plan", "memory": "memory", "compaction": "compaction"}
_FORM = "Write guided, loop or team, then any of ,model=NAME ,planning=on ,memory=on ,compaction=off."


class EvalConfiguration(Struct, frozen=True):
    """A named set of session options."""

    name: str
    options: SessionConfig


def parse_configuration(text: str, base: SessionConfig) -> EvalConfiguration:
    """Parse one. All run as `jumar fix` does, so they share the same check and protected files."""
    style, *settings = ("=".join(map(str.strip, part.split("=", 1))) for part in text.split(","))
    if style not in _STYLES:
        raise UsageError(f"{text!r} is not a configuration. {_FORM}")
    chosen: dict[str, Any] = {}
    for setting in settings:
        key, _, value = setting.partition("=")
        if _SWITCHES.get(key, key) in chosen:
            raise UsageError(f"{text!r} sets {key} twice. Give each value a configuration of its own.")
        if key == "model" and value:
            chosen[key] = value
        elif key in _SWITCHES and value in ("on", "off"):
            chosen[_SWITCHES[key]] = value == "on"
        else:
            raise UsageError(f"{setting!r} is not a setting of a configuration. {_FORM}")
    if style == "team" and chosen.get("plan") is False:
        raise UsageError("A team always plans. Leave out planning=off.")
    options = replace(base, fix=True, guided=style != "loop", team=style == "team", **chosen)
    return EvalConfiguration(",".join([style, *settings]), options)
