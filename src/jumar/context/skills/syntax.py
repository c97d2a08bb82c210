"""Tells a skill's commands and numbered arguments from text that only looks like them."""

import itertools
import re
from collections.abc import Container

from jumar.context.markdown import CODE_SPAN, split_by_kind

# A code span is matched too, so that a command which it quotes is passed over.
_COMMAND_OR_SPAN = (
    r"(?m)(?<![^\s(\[*\"'=:])!`(?P<inline>[^`\n]+)`"
    r"|^```![ \t]*\n(?P<fenced>(?:(?!```).*\n)*)```"
    rf"|{CODE_SPAN}"
)
_NUMBERED = r"(?<!\\)\$([0-9]{1,4})(?!\w)"
_REST_OF_AMOUNT = r"[.,][0-9]|\u2013\$?[0-9]|/(?:hr|hour|day|week|mo|month|yr|year)\b"
_AWK_ACTION = r"\b[gm]?awk\s(?:[^'\n|]{0,80}-F ?'[^'\n]{1,9}')?[^'\n|]{0,80}'[^'{]{0,200}(\{[^']{0,2000})'"


def split_at_commands(body: str, plain: Container[int] = ()) -> tuple[list[str], list[str]]:
    """Return the pieces of text, and the shell commands between them. There is one more piece.

    Each dollar sign at a position in `plain` is escaped with a backslash.
    """

    def piece(start: int, end: int) -> str:
        return re.sub(r"\$", lambda sign: "\\$" if start + sign.start() in plain else "$", body[start:end])

    texts, commands = [], []
    done = 0
    for match in _find_commands(body):
        texts.append(piece(done, match.start()))
        commands.append(piece(*match.span("inline" if match["inline"] else "fenced")).strip())
        done = match.end()
    return [*texts, piece(done, len(body))], commands


def plain_dollars(body: str, *, declares_arguments: bool) -> set[int]:
    """Return the position of each `$N` that is a price or part of some code, and not an argument."""
    found = list(re.finditer(_NUMBERED, body))
    if not found:
        return set()
    in_awk = _positions([match.span(1) for match in re.finditer(_AWK_ACTION, body)])
    is_amount = re.compile(_REST_OF_AMOUNT).match
    arguments = [match for match in found if match.start() not in in_awk and not is_amount(body, match.end())]

    # Arguments are used in order, so a `$5` in the text with no `$4` is a price.
    in_commands = _positions([match.span() for match in _find_commands(body)])
    numbers = {int(match[1]) for match in arguments}
    numbers.update(map(int, re.findall(r"\$ARGUMENTS\[([0-9]{1,4})\]", body)))
    first_unused = next(number for number in itertools.count(1) if number not in numbers)
    arguments = [match for match in arguments if int(match[1]) < first_unused or match.start() in in_commands]

    # Examples in SQL and shell have a `$1` of their own.
    in_examples = _positions(_fences(body)) - in_commands
    only_in_examples = all(match.start() in in_examples for match in arguments)
    if only_in_examples and (not declares_arguments or "$ARGUMENTS" in body):
        arguments = []

    return {match.start() for match in found} - {match.start() for match in arguments}


def _find_commands(body: str) -> list[re.Match[str]]:
    return [match for match in re.finditer(_COMMAND_OR_SPAN, body) if not match["ticks"]]


def _fences(body: str) -> list[tuple[int, int]]:
    spans = []
    start = 0
    for kind, piece in split_by_kind(body):
        if kind == "code" and "\n" in piece:
            spans.append((start, start + len(piece)))
        start += len(piece)
    return spans


def _positions(spans: list[tuple[int, int]]) -> set[int]:
    return {position for start, end in spans for position in range(start, end)}
