"""From the command line's flags to a session's options."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from jumar.config.check_choices import AUTO
from jumar.core.types.progress import Progress, WarningMessage
from jumar.frontends.flags.parser import STREAM_FLAGS
from jumar.frontends.flags.unsupported import foreign_warning
from jumar.frontends.shared.console import Console
from jumar.options.config import SessionConfig, implied_by_bare
from jumar.util.encoding import decode
from jumar.util.errors import UsageError

_MOST_BYTES = 1 << 20


def options_from(arguments: Namespace, progress: Console, **more: Any) -> SessionConfig:
    def warn(news: Progress) -> None:
        if isinstance(news, WarningMessage):
            progress.line(f"! {news.text}", "yellow")

    if ignored := foreign_warning(arguments):
        warn(WarningMessage(ignored))
    idle = [f"--{name.replace('_', '-')}" for name in STREAM_FLAGS if getattr(arguments, name)]
    if idle and arguments.output_format != "stream-json":
        warn(WarningMessage(f"Ignored without --output-format stream-json: {', '.join(idle)}."))
    flags = {
        name: value for name, value in vars(arguments).items() if name in SessionConfig.__struct_fields__
    }
    for name in ("system_prompt", "append_system_prompt"):
        if (file := getattr(arguments, f"{name}_file")) is not None:
            flags[name] = _read(file)
    if arguments.thinking is not None:
        flags["thinking"] = arguments.thinking != "disabled"
    if arguments.check == AUTO:
        flags |= {"check": None, "auto_check": True}
    if arguments.tools == ["default"]:
        flags["tools"] = None
    if arguments.json_schema is not None:
        from jumar.models.structured import load_schema

        flags["json_schema"] = load_schema(_text_or_file(arguments.json_schema))
    if arguments.agents is not None:
        from jumar.context.agents import parse_agents

        flags["agents"] = parse_agents(_text_or_file(arguments.agents), warn)
    place = flags.pop("resume_at")
    if arguments.bare:
        flags |= implied_by_bare(arguments.memory)
    options = SessionConfig(**{name: value for name, value in flags.items() if value is not None} | more)
    if place is not None or arguments.resume_drops_turn is not None:
        from jumar.frontends.shared.message_ids import resuming_at

        return resuming_at(options, place, arguments.resume_drops_turn)
    return options


def _text_or_file(value: str) -> str:
    return _read(value) if os.path.isfile(value) else value


def _read(name: str) -> str:
    try:
        with Path(name).expanduser().open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{name} cannot be read: {error.strerror}.") from None
    if len(data) > _MOST_BYTES:
        raise UsageError(f"{name} is over {_MOST_BYTES >> 20} MiB. Shorten it.")
    return decode(data).strip()
