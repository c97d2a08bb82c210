"""Substitutes arguments into a skill's text, and into its commands with safe quoting."""

import re
import shlex
from collections.abc import Mapping, Sequence

from jumar.util.errors import UsageError

_PLACEHOLDER = r"(\\?)\$(?:ARGUMENTS\[([0-9]{1,4})\]|([0-9]{1,4})(?!\w)|\{(\w+)\}|(\w+))"
_SHELL_SAFE = re.compile(r"[\w@%+=:,./-]*")
# Constructs in which the shell, or a program it starts, evaluates quoted text again or by other rules.
_REEVALUATES = (
    r"""<<|\(\(|\[\[|\$\[|\$'|`|\$\{|(?:^|\s)\#|\w\[|\|\s*(?:\w*sh|python[\d.]*|node|perl|ruby)\b"""
    r"|(?:^|[\s;&|(/])(?:eval|ssh|xargs|watch|trap|let|declare|local|case|alias|su|[gm]?awk)\s"
    r"|\b(?:\w*sh|python[\d.]*|node|perl|ruby|php)\s+(?:-\S+\s+)*-\w*[cepr]\b"
)


class ArgumentSubstituter:
    """The arguments of one use of a skill, for `$ARGUMENTS`, `$0`, `$name` and `${VARIABLE}`."""

    def __init__(self, text: str, names: Sequence[str], variables: Mapping[str, str]) -> None:
        self.text = text.replace("\0", "").strip()
        self._whole_used = False
        self.positions: set[int] = set()
        """The positions that placeholders have referred to, by number or by name."""
        self._words = _split(self.text)
        self._names, self._variables = names, variables

    def substitute_in_text(self, template: str) -> str:
        def fill(match: re.Match[str]) -> str:
            value = self._value(match)
            if value is None:
                return match[0]
            return match[0][1:] if match[1] else value  # a backslash escapes the placeholder

        return re.sub(_PLACEHOLDER, fill, template)

    def substitute_in_command(self, template: str) -> str:
        """Substitute into a shell command, quoting each value for its position."""
        skeleton = re.sub(
            _PLACEHOLDER,
            lambda match: match[0] if self._value(match) is None else "_" * len(match[0]),
            template,
        )
        quotes = _open_quotes(skeleton)
        reevaluates = re.search(_REEVALUATES, skeleton)

        def fill(match: re.Match[str]) -> str:
            value = self._value(match)
            if value is None or match[1]:
                return match[0] if value is None else match[0][1:]
            quote = quotes[match.start()]
            words = self._words if "ARGUMENTS" in match.groups() and not quote else [value]
            after_dollar = skeleton.endswith(("$", "\\"), 0, match.start())
            if not all(map(_SHELL_SAFE.fullmatch, words)):
                plain_words = all(map(_SHELL_SAFE.fullmatch, value.split(" ")))
                if after_dollar or (reevaluates and not plain_words):
                    raise UsageError(
                        f"The command `{template}` might run its argument as code. Give an argument with "
                        "only letters, digits and . / : , = + - _"
                    )
            if quote == "'":
                return value.replace("'", "'\\''")
            if quote == '"':
                return re.sub(r'[\\$`"]', r"\\\g<0>", value)
            return shlex.join(words)

        return re.sub(_PLACEHOLDER, fill, template)

    @property
    def all_used(self) -> bool:
        """Whether every word of the arguments has been put somewhere."""
        return self._whole_used or self.positions.issuperset(range(len(self._words)))

    @property
    def counts_from_one(self) -> bool:
        """Whether the skill seems to expect `$1` to be the first argument, as older commands do."""
        return bool(self.text) and 1 in self.positions and 0 not in self.positions

    def _value(self, match: re.Match[str]) -> str | None:
        """Return a placeholder's value, or None if it is not a placeholder or has no argument."""
        escaped = bool(match[1])
        number, name = match[2] or match[3], match[4] or match[5]
        if name in self._variables:
            return self._variables[name]
        value = self.text if name == "ARGUMENTS" else None
        if number or name in self._names:
            position = int(number) if number else self._names.index(name)
            if position < len(self._words):
                value = self._words[position]
            elif escaped or not number:  # `\$1` loses its backslash even if there is no such argument
                value = ""
            if not escaped:
                self.positions.add(position)
        if name == "ARGUMENTS" and not escaped:
            self._whole_used = True
        return value


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # an apostrophe in a sentence
        return text.split()


def _open_quotes(command: str) -> list[str]:
    """Return the quote that is open before each character. Each `$(` starts with none."""
    stack = [""]
    quotes = []
    for token in re.findall(r"(?s)\$\(|.", command):
        inside = stack[-1]
        quotes += [inside if inside in ("'", '"') else ""] * len(token)
        if inside == "\\":
            stack.pop()
            if token == "$(" and stack[-1] != '"':
                stack.append("(")
        elif inside == "'":
            if token == "'":
                stack.pop()
        elif (inside, token) in (('"', '"'), ("(", ")")):
            stack.pop()
        elif token in ("\\", "$(") or (inside != '"' and token in "\"'("):
            stack.append(token[-1])
    return quotes
