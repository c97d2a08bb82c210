"""Converts parsed command-line flags to a `SessionConfig`."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from jumar.config.check_choices import AUTO
from jumar.context.agent_definitions import parse_agents
from jumar.frontends.flags.parser import STREAM_FLAGS, attribute_of
from jumar.frontends.flags.unsupported import ignored_flags_warning
from jumar.frontends.shared.console import Console
from jumar.frontends.shared.message_ids import with_resume_point
from jumar.options.config import SessionConfig, build_config
from jumar.util.encoding import decode
from jumar.util.errors import UsageError

_MAX_FILE_BYTES = 1 << 20


def config_from_flags(arguments: Namespace, console: Console, **overrides: Any) -> SessionConfig:
    """Builds the configuration, and warns on `console` about flags that have no effect."""
    if ignored := ignored_flags_warning(arguments):
        console.warn(ignored)
    stream_flags = [flag for flag in STREAM_FLAGS if getattr(arguments, attribute_of(flag))]
    if stream_flags and arguments.output_format != "stream-json":
        console.warn(f"Ignored without --output-format stream-json: {', '.join(stream_flags)}.")

    values = {name: getattr(arguments, name, None) for name in SessionConfig.__struct_fields__}
    for name in ("system_prompt", "append_system_prompt"):
        if (file := getattr(arguments, f"{name}_file")) is not None:
            values[name] = _read_file(file)
    if arguments.thinking is not None:
        values["thinking"] = arguments.thinking != "disabled"
    if arguments.check == AUTO:
        values |= {"check": None, "auto_check": True}
    if arguments.tools == ["default"]:
        values["tools"] = None
    if arguments.json_schema is not None:
        from jumar.models.structured import load_schema  # loads jsonschema

        values["json_schema"] = load_schema(_text_or_file(arguments.json_schema))
    if arguments.agents is not None:
        values["agents"] = parse_agents(_text_or_file(arguments.agents), console.show_warnings)
    resume_at = values.pop("resume_at")
    config = build_config({name: value for name, value in values.items() if value is not None} | overrides)
    if resume_at is not None or arguments.resume_drops_turn is not None:
        return with_resume_point(config, resume_at, arguments.resume_drops_turn)
    return config


def _text_or_file(value: str) -> str:
    return _read_file(value) if os.path.isfile(value) else value


def _read_file(name: str) -> str:
    try:
        with Path(name).expanduser().open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{name} cannot be read: {error.strerror}.") from None
    if len(data) > _MAX_FILE_BYTES:
        raise UsageError(f"{name} is over {_MAX_FILE_BYTES >> 20} MiB. Shorten it.")
    return decode(data).strip()
