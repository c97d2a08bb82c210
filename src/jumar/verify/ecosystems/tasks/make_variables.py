"""Expands make's variables and text functions. What needs a program stays in the text, with its `$`."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from jumar.verify.ecosystems.parsing import end_of_brackets
from jumar.verify.ecosystems.project import join_path

MAX_VALUE_CHARS = 100_000
MAX_WORK = 20_000_000
"""In characters, for all the expansions of one run of make."""
MAX_DEPTH = 30

_CLOSERS = {"(": ")", "{": "}"}
_DEFAULTS = {
    "CC": "cc",
    "CXX": "g++",
    "AR": "ar",
    "RM": "rm -f",
    "MAKE": "make",
    "CURDIR": ".",
    "PWD": ".",
    "COMPILE.c": "$(CC) $(CFLAGS) $(CPPFLAGS) -c",
    "COMPILE.cc": "$(CXX) $(CXXFLAGS) $(CPPFLAGS) -c",
    "LINK.c": "$(CC) $(CFLAGS) $(CPPFLAGS) $(LDFLAGS)",
    "LINK.cc": "$(CXX) $(CXXFLAGS) $(CPPFLAGS) $(LDFLAGS)",
    "LINK.o": "$(CC) $(LDFLAGS)",
}
_ON_EACH_WORD: dict[str, Callable[[str], str]] = {
    "notdir": posixpath.basename,
    "dir": lambda word: f"{posixpath.dirname(word) or '.'}/",
    "basename": lambda word: posixpath.splitext(word)[0],
    **dict.fromkeys(["strip", "abspath", "realpath"], str),
}


class _MakeVariable(Struct, frozen=True):
    """A variable's unexpanded value."""

    value: str
    files: frozenset[str] = frozenset()
    """The makefiles that set it."""


def stem(pattern: str, word: str) -> str | None:
    """Return what `%` stands for if the word matches."""
    start, percent, end = pattern.partition("%")
    if not percent:
        return "" if word == pattern else None
    if len(word) >= len(start) + len(end) and word.startswith(start) and word.endswith(end):
        return word[len(start) : len(word) - len(end)]
    return None


def split_outside_brackets(text: str, separators: str, limit: int) -> list[str]:
    parts: list[str] = []
    start, depth = 0, 0
    for match in re.finditer(rf"[(){{}}{separators}]", text):
        if match[0] in "({":
            depth += 1
        elif match[0] in ")}":
            depth -= 1
        elif depth == 0 and len(parts) < limit:
            parts.append(text[start : match.start()])
            start = match.end()
    return [*parts, text[start:]]


class MakeVariables:
    """The variables of one run of make. `work_left` bounds the total cost of reading its makefiles."""

    def __init__(self, given: Mapping[str, str], directory: str, files: Sequence[str]) -> None:
        self._values = {name: _MakeVariable(value) for name, value in (_DEFAULTS | dict(given)).items()}
        self._given, self._directory, self._files = given, directory, files
        self.work_left = MAX_WORK
        self.files_used: set[str] = set()
        """The makefiles whose variables were expanded since this was last emptied."""
        self.to_evaluate: list[str] = []
        """What `$(eval)` was given."""

    def assign(self, name: str, operator: str, value: str, file: str) -> None:
        old = self._values.get(name)
        if name in self._given or (operator == "?=" and old):
            return
        files = {file}
        if operator == "!=":
            value = f"$(shell {value})"
        elif operator.startswith(":"):
            self.files_used = files
            value = self.expand(value).replace("$", "$$")
            self.files_used = set()
        elif operator == "+=" and old:
            value = f"{old.value} {value}"
            files |= old.files
        self._values[name] = _MakeVariable(value[:MAX_VALUE_CHARS], frozenset(files))

    def expand(self, text: str, local: Mapping[str, str] | None = None, depth: int = 0) -> str:
        self.work_left -= len(text) + 200
        if depth > MAX_DEPTH or self.work_left < 0:
            return ""
        result, at = "", 0
        while (start := text.find("$", at)) >= 0 and len(result) < MAX_VALUE_CHARS and self.work_left > 0:
            result += text[at:start]
            char = text[start + 1 : start + 2]
            if char in _CLOSERS:
                at = end_of_brackets(text, start, char, _CLOSERS[char])
                result += self._reference(text[start + 2 : at - 1], local or {}, depth + 1)
            else:
                at = start + 2
                result += "$" if char == "$" else self._reference(char, local or {}, depth + 1)
        self.work_left -= len(result)
        return (result + text[at:])[:MAX_VALUE_CHARS]

    def matching_files(self, pattern: str) -> list[str]:
        self.work_left -= len(self._files)
        path = join_path(self._directory, pattern)
        found = [each for each in fnmatch.filter(self._files, path) if each.count("/") == path.count("/")]
        return sorted(posixpath.relpath(f"/{each}", f"/{self._directory}") for each in found)

    def _reference(self, text: str, local: Mapping[str, str], depth: int) -> str:
        call = re.match(r"([a-z-]+)\s+", text)
        if call:
            return self._call(call[1], text[call.end() :], local, depth)
        name, _, substitution = self.expand(text, local, depth).partition(":")
        if name in local:
            value = local[name]
        else:
            variable = self._values.get(name, _MakeVariable(""))
            self.files_used |= variable.files
            value = self.expand(variable.value, local, depth)
        old, equals, new = substitution.partition("=")
        if not equals:
            return value
        return _substitute(old, new, value) if "%" in old else _substitute(f"%{old}", f"%{new}", value)

    def _call(self, name: str, text: str, local: Mapping[str, str], depth: int) -> str:
        def expand(part: str, /, **more: str) -> str:
            return self.expand(part, {**local, **more}, depth)

        raw = [*split_outside_brackets(text, ",", 9 if name == "call" else 2), "", ""]
        if name == "foreach":
            variable = raw[0].strip()
            return _joined([expand(raw[2], **{variable: word}) for word in expand(raw[1]).split()])
        if name == "if":
            return expand(raw[1] if expand(raw[0]).strip() else raw[2])
        if name == "call":
            return expand(f"$({raw[0].strip()})", **{str(at): expand(part) for at, part in enumerate(raw)})
        first, second, third = map(expand, raw[:3])
        self.work_left -= len(first) * (len(second) + 1) // 10 + len(second) * len(third) // 10
        if self.work_left < 0:
            return ""
        whole = ",".join([first, second, third]).removesuffix(",").removesuffix(",")
        if name == "eval":
            self.to_evaluate.append(whole)
        if name in ("eval", "info", "warning", "error"):
            return ""
        if name == "wildcard":
            return _joined([path for word in first.split() for path in self.matching_files(word)])
        result = _text_function(name, first, second, third)
        if result is not None:
            return result
        return f"$({whole})" if name == "shell" else f"$({name} {whole})"


def _text_function(name: str, first: str, second: str, third: str) -> str | None:
    if name in _ON_EACH_WORD:
        return _joined([_ON_EACH_WORD[name](word) for word in first.split()])
    match name:
        case "subst":
            return third.replace(first, second) if first else third
        case "patsubst":
            return _substitute(first.strip(), second.strip(), third)
        case "addprefix":
            return _substitute("%", f"{first.strip()}%", second)
        case "addsuffix":
            return _substitute("%", f"%{first.strip()}", second)
        case "sort":
            return _joined(sorted(set(first.split())))
        case "firstword":
            return _joined(first.split()[:1])
        case "findstring" if "$" not in second:
            return first if first in second else ""
        case "filter" | "filter-out":
            patterns, words = first.split(), second.split()
            matching = {word for word in words if any(stem(each, word) is not None for each in patterns)}
            return _joined([word for word in words if (word in matching) == (name == "filter")])
    return None


def _substitute(pattern: str, replacement: str, text: str) -> str:
    stems = [(word, stem(pattern, word)) for word in text.split()]
    return _joined([word if found is None else replacement.replace("%", found, 1) for word, found in stems])


def _joined(words: Sequence[str]) -> str:
    return " ".join(words)[:MAX_VALUE_CHARS]
