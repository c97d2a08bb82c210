"""Fills `{placeholders}`. A value is inserted once, and is never read as a template or as shell syntax."""

import json
import re
from collections.abc import Mapping
from typing import Any

from jumar.crew import arguments
from jumar.util.errors import UsageError
from jumar.util.text import replace_surrogates

_NAME = r"[^\W\d][\w-]*"
_IN_TEXT = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")
_IN_COMMAND = re.compile(rf"(?<!\$)\{{({_NAME})\}}")
_PLAIN_WORD = re.compile(r"[\w@%+:,./][\w@%+=:,./-]*")


def as_texts(inputs: Mapping[str, Any]) -> dict[str, str]:
    """Convert the values of `kickoff`'s inputs to text."""
    arguments.require("kickoff's inputs", inputs, Mapping, "a dict")

    def as_text(value: Any) -> str:
        if isinstance(value, dict | list):
            try:
                return json.dumps(value, ensure_ascii=False, default=str)
            except (TypeError, ValueError):
                pass
        return str(value)

    return {str(name): replace_surrogates(as_text(value)) for name, value in inputs.items()}


class CrewInputs:
    """Fills templates with a run's inputs, and records which were used."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values
        self.used: dict[str, str] = {}
        """Only these are stored."""

    def fill(self, template: str) -> str:
        return _IN_TEXT.sub(lambda match: match[1] or self._take(match[2]), template)

    def fill_command(self, command: str) -> str:
        """Fill a shell command. Braces are common there, so those that name no input are left alone."""

        def word(match: re.Match[str]) -> str:
            if match[1] not in self._values:
                return match[0]
            value = self._take(match[1])
            if not _PLAIN_WORD.fullmatch(value):
                raise UsageError(
                    f"The input {match[1]!r} goes into a check, so it must be one plain word, such as a path "
                    "with no spaces, that does not begin with -. Build the check in Python if you need more."
                )
            return value

        return _IN_COMMAND.sub(word, command)

    def _take(self, name: str) -> str:
        if name not in self._values:
            raise UsageError(
                f"{{{name}}} has no value. Give kickoff(inputs={{{name!r}: ...}}), "
                f"or write {{{{{name}}}}} for the braces themselves."
            )
        return self.used.setdefault(name, self._values[name])
