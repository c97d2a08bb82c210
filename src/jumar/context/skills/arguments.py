"""Putting arguments into a skill's prose, and into its commands, where they must stay text."""

import re
import shlex
from collections.abc import Mapping, Sequence

from jumar.util.errors import UsageError

_PLACEHOLDER = re.compile(r"(\\?)\$(?:ARGUMENTS\[([0-9]{1,4})\]|([0-9]{1,4})(?!\w)|\{(\w+)\}|(\w+))")
_HARMLESS = re.compile(r"[\w@%+=:,./-]*")
# Where the shell, or a program that it starts, reads quoted text again or quotes it by other rules.
_REREADS = re.compile(
    r"""<<|\(\(|\[\[|\$\[|\$'|`|\$\{|(?:^|\s)\#|\w\[|\|\s*(?:\w*sh|python[\d.]*|node|perl|ruby)\b"""
    r"|(?:^|[\s;&|(/])(?:eval|ssh|xargs|watch|trap|let|declare|local|case|alias|su|[gm]?awk)\s"
    r"|\b(?:\w*sh|python[\d.]*|node|perl|ruby|php)\s+(?:-\S+\s+)*-\w*[cepr]\b"
)


class Arguments:
    def __init__(self, text: str, names: Sequence[str], variables: Mapping[str, str]) -> None:
        self.text = text.replace("\0", "").strip()
        self.used = False
        self.places: set[int] = set()
        """Those that were asked for by number or by name."""
        self._words, self._names, self._variables = _split(self.text), names, variables

    def in_prose(self, template: str) -> str:
        def fill(match: re.Match[str]) -> str:
            value = self._value(match)
            return match[0] if value is None else match[0][1:] if match[1] else value

        return _PLACEHOLDER.sub(fill, template)

    def in_command(self, template: str) -> str:
        """Each value is quoted as its place in the command requires."""
        skeleton = _PLACEHOLDER.sub(
            lambda match: match[0] if self._value(match) is None else "_" * len(match[0]), template
        )
        quotes, rereads = _quotes(skeleton), _REREADS.search(skeleton)

        def fill(match: re.Match[str]) -> str:
            value = self._value(match)
            if value is None or match[1]:
                return match[0] if value is None else match[0][1:]
            quote = quotes[match.start()]
            words = self._words if "ARGUMENTS" in match.groups() and not quote else [value]
            after_dollar = skeleton.endswith(("$", "\\"), 0, match.start())
            if not all(map(_HARMLESS.fullmatch, words)):
                plain_words = all(map(_HARMLESS.fullmatch, value.split(" ")))
                if after_dollar or (rereads and not plain_words):
                    raise UsageError(
                        f"The command `{template}` might run its argument as code. Give an argument with "
                        "only letters, digits and . / : , = + - _"
                    )
            if quote == "'":
                return value.replace("'", "'\\''")
            if quote == '"':
                return re.sub(r'[\\$`"]', r"\\\g<0>", value)
            return shlex.join(words)

        return _PLACEHOLDER.sub(fill, template)

    @property
    def counts_from_one(self) -> bool:
        """Many commands were written when `$1` was the first argument."""
        return bool(self.text) and 1 in self.places and 0 not in self.places

    def _value(self, match: re.Match[str]) -> str | None:
        """None for what is no placeholder, or has no argument to match."""
        number, name = match[2] or match[3], match[4] or match[5]
        if name in self._variables:
            return self._variables[name]
        if number:
            # `\$1` loses its backslash whether or not there is such an argument.
            value = self._words[int(number)] if int(number) < len(self._words) else "" if match[1] else None
        elif name in self._names:
            value = "".join(self._words[self._names.index(name) :][:1])
        else:
            value = self.text if name == "ARGUMENTS" else None
        self.used |= value is not None and not match[1]
        if not match[1] and (number or name in self._names):
            self.places.add(int(number) if number else self._names.index(name or ""))
        return value


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # an apostrophe in a sentence
        return text.split()


def _quotes(command: str) -> list[str]:
    """For each character, the quote that is open before it. Each `$(` starts afresh."""
    open_, quotes = [""], []
    for token in re.findall(r"(?s)\$\(|.", command):
        inside = open_[-1]
        quotes += [inside if inside in ("'", '"') else ""] * len(token)
        if inside == "\\":
            open_.pop()
            if token == "$(" and open_[-1] != '"':
                open_.append("(")
        elif inside == "'":
            if token == "'":
                open_.pop()
        elif (inside, token) in (('"', '"'), ("(", ")")):
            open_.pop()
        elif token in ("\\", "$(") or (inside != '"' and token in "\"'("):
            open_.append(token[-1])
    return quotes
