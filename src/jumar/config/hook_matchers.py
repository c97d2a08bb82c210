"""Parses a hook's matcher, as people write it: names, a regular expression or permission rules."""

import re
from fnmatch import fnmatchcase

from msgspec import Struct

_NAMES = r"[\w\s|,-]+"
_NAME_OR_GLOB = r"[\w*-]+"
_RULE = r"(?is)(Bash|Read|Edit|MultiEdit|Write|Glob|Grep|WebFetch|Skill|Agent|Task) ?\((.+)\)"
_TWO_WORD_TOOLS = {"multiedit": "MultiEdit", "webfetch": "WebFetch"}


class HookMatcher(Struct, frozen=True):
    """What a hook is triggered by. Any one of the three forms is enough."""

    text: str
    pattern: re.Pattern[str] | None = None
    names: tuple[str, ...] = ()
    """Names, which may hold `*`, as written."""
    rules: tuple[str, ...] = ()
    """Permission rules, such as `Bash(git *)`. `matches` does not apply them."""

    def matches(self, name: str, *, whole: bool = False) -> bool:
        """Names match in any case. The pattern may match a part of the name, unless `whole` is set."""
        if self.pattern and (self.pattern.fullmatch(name) if whole else self.pattern.search(name)):
            return True
        return any(_is_named(name.lower(), written.lower()) for written in self.names)


def parse_matcher(text: str) -> HookMatcher:
    """Raises `re.error`."""
    text = text.strip()
    if text in ("", "*"):
        return HookMatcher(text, re.compile(""))
    parts = split_alternatives(text)
    names = tuple(part for part in parts if re.fullmatch(_NAME_OR_GLOB, part))
    if re.fullmatch(_NAMES, text):
        return HookMatcher(text, names=tuple(name for part in parts for name in part.split()))
    rules = tuple(filter(None, map(_as_rule, parts)))
    try:
        pattern = re.compile(text)
    except re.error:
        if not rules or len(rules) + len(names) < len(parts):
            raise
        pattern = None
    return HookMatcher(text, pattern, names, rules)


def split_alternatives(text: str) -> list[str]:
    """Split at each `|` or comma that is outside brackets."""
    parts = []
    start = depth = 0
    for mark in re.finditer(r"\\.|[][(){}|,]", text):
        if mark[0] in "([{":
            depth += 1
        elif mark[0] in ")]}":
            depth -= 1
        elif mark[0] in "|," and depth == 0:
            parts.append(text[start : mark.start()])
            start = mark.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def _is_named(name: str, written: str) -> bool:
    """As in a permission rule, `mcp__server` names all of that server's tools."""
    is_server = written.startswith("mcp__") and written.count("__") == 1
    return fnmatchcase(name, written) or (is_server and name.startswith(f"{written}__"))


def _as_rule(part: str) -> str:
    """Return the permission rule that this part stands for, if any. `Bash(.*)` is a regular expression."""
    match = re.fullmatch(_RULE, part)
    if not match or match[2].strip() in ("", ".*") or match[2].startswith("?"):
        return ""
    tool = _TWO_WORD_TOOLS.get(match[1].lower(), match[1].capitalize())
    if tool == "Bash":
        return f"Bash({match[2].replace('.*', '*')})"
    return f"{tool}({match[2]})"
