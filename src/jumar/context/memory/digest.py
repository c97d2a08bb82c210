"""A finished turn in a page, for the model that picks what to remember."""

from collections.abc import Collection, Sequence

import msgspec

from jumar.context.memory.signals import is_standing, recoveries
from jumar.core.events import Event, TurnEnded
from jumar.core.tokens import text_tokens
from jumar.core.types.memory import Fact
from jumar.core.types.messages import ToolCall
from jumar.util.secrets import Secrets
from jumar.util.text import replace_surrogates

_READ_CHARS = 20_000


def digest(
    turn: Sequence[Event], said: Sequence[str], secrets: Secrets, tokens: int, routine_tools: Collection[str]
) -> str:
    def clipped(text: str, budget: int) -> str:
        if len(text) > 2 * _READ_CHARS:
            text = f"{text[:_READ_CHARS]} {text[-_READ_CHARS:]}"
        # On one line, so that it cannot pose as another part; redacted first, so that no cut hides a secret.
        return _both_ends(" ".join(secrets.redact(text).split()), budget)

    lines = [line for text in said for line in text.split("\n") if line.strip()]
    if text_tokens(" ".join(lines)) > tokens // 2:
        lines.sort(key=lambda line: not is_standing(line))
    parts = [f"The user said:\n{clipped(' '.join(lines), tokens // 2)}"]
    for call, result, worked in recoveries(turn, routine_tools)[-3:]:
        after = "; ".join(map(_described, worked))
        parts.append(
            f"This failed: {clipped(_described(call), tokens // 48)}\n"
            f"Its output: {clipped(result.text, tokens // 16)}\n"
            f"Then this worked: {clipped(after, tokens // 24)}"
        )
    for event in turn:
        if isinstance(event, TurnEnded) and not event.agent and event.text.strip():
            parts.append(f"The agent ended ({event.reason}) with: {clipped(event.text, tokens // 8)}")
    return "\n\n".join(parts)


def numbered(facts: Sequence[Fact], tokens: int) -> list[str]:
    """The first facts, as many as fit."""
    lines = []
    for number, fact in enumerate(facts, 1):
        line = f"{number}. ({fact.kind}, {fact.scope}) {fact.text}"
        if (tokens := tokens - text_tokens(line)) < 0:
            break
        lines.append(line)
    return lines


def _described(call: ToolCall) -> str:
    command = call.arguments.get("command")
    if isinstance(command, str):
        return command
    return f"{call.name} {msgspec.json.encode(replace_surrogates(call.arguments)).decode()}"


def _both_ends(text: str, tokens: int) -> str:
    if (size := text_tokens(text)) <= tokens:
        return text
    half = max(len(text) * tokens // size // 2, 1)
    return f"{text[:half]} […] {text[-half:]}"
