"""One way of working to measure, written as `loop,planning=on,model=openai/NAME`."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from jumar.options.config import SessionConfig
from jumar.util.errors import UsageError

_WAYS = ("guided", "loop", "team")
_SWITCHES = {"planning": "plan", "memory": "memory", "compaction": "compaction"}
_FORM = "Write guided, loop or team, then any of ,model=NAME ,planning=on ,memory=on ,compaction=off."


class Configuration(Struct, frozen=True):
    name: str
    options: SessionConfig


def configuration(text: str, base: SessionConfig) -> Configuration:
    """Every way works as `jumar fix` does, so all have the same check and the same protected files."""
    way, *settings = ("=".join(map(str.strip, part.split("=", 1))) for part in text.split(","))
    if way not in _WAYS:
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
    if way == "team" and chosen.get("plan") is False:
        raise UsageError("A team always plans. Leave out planning=off.")
    options = replace(base, fix=True, guided=way != "loop", team=way == "team", **chosen)
    return Configuration(",".join([way, *settings]), options)
