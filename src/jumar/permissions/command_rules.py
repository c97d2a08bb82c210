"""Matches rules against a script's commands. Deny and ask rules see through wrappers; allow rules do not."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from jumar.core.types.rules import Behaviour
from jumar.permissions.rules import PermissionRule, PermissionRules
from jumar.permissions.shell import programs
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.shell.words import UNKNOWN, ShellCommand, ShellScript, ShellWord
from jumar.permissions.specifiers import TextPattern

_MAX_CHOICES = 64


def restricting_rule(
    rules: PermissionRules, behaviour: Behaviour, script: ShellScript, resolver: PathResolver
) -> str | None:
    """Return a sentence that names the deny or ask rule that part of the script matches, if there is one."""
    for rule, pattern in rules.commands(behaviour):
        for command in script.walk():
            if any(map(pattern.matches, _spellings(command))):
                return f"`{' '.join(command.texts).strip()}` matches the {rule}."
        if pattern.compound and any(map(pattern.matches, _phrase_spellings(script))):
            return f"It matches the {rule}."
    # What a command writes in a subagent's copy is judged when the copy is merged.
    for family in filter(rules.restricts_paths, ("Read",) if resolver.is_copy else ("Read", "Edit")):
        for word, cwd in _files(script, family):
            for path in resolver.expand(word, cwd):
                spellings = resolver.project_paths(resolver.spellings(path))
                if found := rules.for_path(behaviour, family, spellings):
                    return f"{resolver.display(path)} matches the {found}."
    return None


def possible_rule(rules: PermissionRules, script: ShellScript) -> PermissionRule | None:
    """Return a deny or ask rule that a command may match once its words are expanded, as in `git $x`."""
    guarding = (*rules.commands("deny"), *rules.commands("ask"))
    for command in script.walk():
        if any(word.dynamic or word.wild for word in command.words[1:]):
            for rule, pattern in guarding:
                if pattern.head.partition(" ")[0] == command.program and _may_match(pattern, command):
                    return rule
    return None


def _may_match(pattern: TextPattern, command: ShellCommand) -> bool:
    arguments = command.words[1:]
    choices = [_choices(word, command.cwd) for word in arguments]
    if 0 < math.prod(map(len, choices)) <= _MAX_CHOICES:
        lines = (" ".join([command.program, *choice]) for choice in itertools.product(*choices))
        return any(pattern.matches(" ".join(line.split())) for line in lines)
    at = next(at for at, word in enumerate(arguments) if word.dynamic)
    start = " ".join([command.program, *(choice[0] for choice in choices[:at])])
    return pattern.matches(start) or pattern.head.startswith(f"{start} {_known_prefix(arguments[at])}")


def _choices(word: ShellWord, cwd: Path) -> tuple[str, ...]:
    if word.dynamic:
        return word.values
    return (" ".join(word.names(lambda: cwd)) if word.wild else word.text,)


def _known_prefix(word: ShellWord) -> str:
    """Return the text that a dynamic word is sure to begin with."""
    texts = [part.text for part in word.found_by[1:]]
    if word.text in ("{}", "") and texts[:1] == ["."] and "".join(texts[1:2]).startswith("-"):
        return "" if "-printf" in texts else "."
    return "" if word.patterns == (UNKNOWN,) else re.split(r"[^\w./-]", word.text)[0]


def matches_allow_pattern(pattern: TextPattern, command: ShellCommand) -> bool:
    """Whether the pattern of an allow rule, or of an excluded command, covers this command."""
    # `find *` allows finding, not everything that -exec can run.
    if not command.words or (command.program == "find" and command.inner and not pattern.exact):
        return False
    text = " ".join(command.texts)
    if programs.harmless_variables(command) and pattern.matches(text):
        return True
    # The rule has to spell out each variable, or `A=1 *` and `* test` would cover any others.
    setting = " ".join(command.assignments)
    return bool(setting) and pattern.head.startswith(f"{setting} ") and pattern.matches(f"{setting} {text}")


def is_excluded(patterns: Iterable[TextPattern], command: ShellCommand) -> bool:
    if any(matches_allow_pattern(pattern, command) for pattern in patterns):
        return True
    peels = command.transparent and programs.harmless_variables(command)
    return peels and all(is_excluded(patterns, inner) for inner in command.inner)


def _spellings(command: ShellCommand) -> Iterator[str]:
    arguments = [word.text for word in command.words[1:] if word.text or not word.dynamic]
    for program in {command.program, *command.texts[:1]}:
        yield " ".join([program, *arguments])
        yield " ".join([*command.assignments, program, *arguments]).strip()


def _phrase_spellings(script: ShellScript) -> Iterator[str]:
    """Yield each pipeline and list with and without spaces around its pipes, as a rule may have either."""
    for phrase in script.phrases:
        yield phrase
        for pipe in ("|", " | ", "| "):
            yield re.sub(r" ?(?<!\|)\|(?!\|) ?", pipe, phrase)


def _files(script: ShellScript, family: str) -> Iterator[tuple[ShellWord, Path]]:
    used = programs.files_written if family == "Edit" else programs.files_read
    for command in script.walk():
        yield from ((word, command.cwd) for word in used(command))
    for redirection in script.redirections:
        if redirection.writes == (family == "Edit"):
            yield redirection.target, redirection.cwd
