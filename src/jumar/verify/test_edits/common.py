"""The errors and the renaming that the comparisons of all languages share."""

import re
from collections.abc import Iterable, Mapping
from typing import Self

MAX_FILE_CHARS = 1_000_000
MAX_QUOTED_CHARS = 70

# Calls that change something for the whole file or process.
HAS_EFFECTS = re.compile(
    r"(set|put|un[sl]|del|register|disable|install|use|exec)(attr|env|default|ink|etenv|[A-Z_]\w*)?(?<!^set)"
    r"|eval|start|stub\w*|spy|spyOn|mock|doMock|skip|xfail|importorskip|_?exit|update|assign|defineProperty"
    r"|append|extend|insert|pop|push|clear|remove|chdir|seed|reload|filterwarnings|simplefilter|__\w+__"
)
_TEST_VOCABULARY = re.compile(r"(?i)(test|assert|expect|setup|teardown).*|it|describe")


class EditRefused(Exception):
    """The edit could weaken an existing test. The message is for the model."""

    @classmethod
    def changed(cls, code: str) -> Self:
        return cls(f"{_quote(code)} was changed, moved or removed. Leave it as it is, and add a new test.")

    @classmethod
    def shadowing(cls, name: str) -> Self:
        return cls(f"{_quote(name)} is already in use in this file. Give the new one another name.")

    @classmethod
    def side_effect(cls, code: str) -> Self:
        advice = "Keep setup inside the new test, and patch only with a tool that undoes it."
        return cls(f"{_quote(code)} could affect the existing tests. {advice}")


def _quote(code: str) -> str:
    line = code.strip().partition("\n")[0]
    return f"`{line[:MAX_QUOTED_CHARS]}`"


def is_subsequence(old: Iterable[object], new: Iterable[object]) -> bool:
    remaining = iter(new)
    return all(item in remaining for item in old)


class Renamer:
    """Replaces old names with new. Both versions go through it, so an unchanged name matches too."""

    def __init__(self, renames: Mapping[str, str]) -> None:
        self.renames = {old: new for old, new in renames.items() if not _TEST_VOCABULARY.fullmatch(old)}

    def name(self, name: str) -> str:
        return self.renames.get(name, name)

    def text(self, text: str) -> str:
        """Rename within a path or a message. A string that is only the name may be an expected value."""
        if not self.renames or text.strip("'\"`") in self.renames:
            return text
        return re.sub(r"\w+(-\w+)*", self._words, text)

    def _words(self, match: re.Match[str]) -> str:
        return self.renames.get(match[0]) or "-".join(map(self.name, match[0].split("-")))
