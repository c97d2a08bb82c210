"""Tracks the variables whose values a script's text fixes, as in `py=.venv/bin/python; $py -m pytest`."""

import collections
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from jumar.permissions.shell.words import MKTEMP, ShellWord

_USE = re.compile(r"\$\w+|\$\{\w+\}")
_EXPANSION = re.compile(rf"({_USE.pattern}|\$\([^()]*\))")
_LOOKUP = re.compile(r"\$\((?:which|command -v) ([\w.+-]+)\)")
_MAX_VALUES = 32
_MAX_VALUE_CHARS = 4096


class KnownVariables:
    """The values of the variables that a script sets at most once, so that their order does not matter."""

    def __init__(self, source: str, environment: Mapping[str, str], temporary: Path) -> None:
        self._environment, self._temporary = environment, temporary
        rest = re.sub(r"\\\n|['\"\\]", "", _USE.sub(" ", source))
        self._mentions = collections.Counter(re.findall(r"(?<![\w./-])\w++(?![./])", rest))
        self._altered = bool(re.search(r"\bIFS\b|\b(declare|typeset|local|printf|read) +-[^r]", rest))
        """Whether a value may be split, changed or set in a way that its name does not show."""
        self._assigned: dict[str, tuple[str, ...]] = {}

    def assign(self, name: str, words: Sequence[ShellWord]) -> None:
        if self._mentions[name] == 1 and words and all(w.values or not w.dynamic for w in words):
            values = [value for word in words for value in word.values or [word.text]]
            if not any(re.search(r"[*?\[]", value) or len(value) > _MAX_VALUE_CHARS for value in values):
                # The assignment may be in a branch that is not taken.
                self._assigned[name] = (*values, self._environment.get(name, ""))

    def values(self, word: ShellWord, cwd: Path) -> tuple[str, ...]:
        """Return every text that the word may expand to, or nothing if that is unknown."""
        pieces = _EXPANSION.split(word.text)
        literal = "".join(pieces[::2])
        if len(pieces) == 1 or word.wild or self._altered or re.search(r"[$`{?]|[<>]\(", literal):
            return ()
        choices = [self._expanded(piece, cwd) if at % 2 else (piece,) for at, piece in enumerate(pieces)]
        found = ["".join(one) for one in itertools.islice(itertools.product(*choices), _MAX_VALUES + 1)]
        return tuple(dict.fromkeys(found)) if len(found) <= _MAX_VALUES else ()

    def _expanded(self, text: str, cwd: Path) -> tuple[str, ...]:
        if program := _LOOKUP.fullmatch(text):
            return program[1], ""
        if MKTEMP.fullmatch(text):
            return (str(self._temporary),)
        name = text.strip("${}")
        if self._mentions[name]:
            return self._assigned.get(name, ())
        if name == "PWD":
            return (str(cwd),)
        return (self._environment[name],) if name in self._environment and name.isupper() else ()
