"""Asks a model what a finished turn taught, and parses its proposals for memory."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from jumar.context.compaction.transcript import describe_call
from jumar.context.memory.learning_signals import find_recoveries, is_standing_instruction
from jumar.context.memory.proposals import MemoryProposal
from jumar.context.prompt import load_prompt
from jumar.core.events import Event, TurnEnded
from jumar.core.protocols.model import ModelInfo, Request
from jumar.core.tokens import text_tokens
from jumar.core.types.memory import Fact
from jumar.core.types.messages import Message, Text, ToolCall
from jumar.util.secrets import REDACTED, SecretScanner

MAX_PROPOSALS = 3
_MAX_REPLY_CHARS = 20_000
_MAX_SCANNED_CHARS = 20_000  # at each end of a text


def describe_turn(
    turn: Sequence[Event],
    user_texts: Sequence[str],
    secrets: SecretScanner,
    tokens: int,
    routine_tools: Collection[str],
) -> str:
    """Describe a finished turn in about `tokens`, with secrets redacted."""

    def clip(text: str, budget: int) -> str:
        if len(text) > 2 * _MAX_SCANNED_CHARS:
            text = f"{text[:_MAX_SCANNED_CHARS]} {text[-_MAX_SCANNED_CHARS:]}"
        # One line cannot pose as another section. Redact first, since a cut could disguise a secret.
        return _cut_middle(" ".join(secrets.redact(text).split()), budget)

    lines = [line for text in user_texts for line in text.split("\n") if line.strip()]
    if text_tokens(" ".join(lines)) > tokens // 2:
        lines.sort(key=lambda line: not is_standing_instruction(line))
    sections = [f"The user said:\n{clip(' '.join(lines), tokens // 2)}"]
    for call, result, worked in find_recoveries(turn, routine_tools)[-3:]:
        sections.append(
            f"This failed: {clip(_command_or_call(call), tokens // 48)}\n"
            f"Its output: {clip(result.text, tokens // 16)}\n"
            f"Then this worked: {clip('; '.join(map(_command_or_call, worked)), tokens // 24)}"
        )
    for event in turn:
        if isinstance(event, TurnEnded) and not event.agent and event.text.strip():
            sections.append(f"The agent ended ({event.reason}) with: {clip(event.text, tokens // 8)}")
    return "\n\n".join(sections)


def number_facts(facts: Sequence[Fact], tokens: int) -> list[str]:
    """Return a numbered line for each of the first facts that fit."""
    lines = []
    for number, fact in enumerate(facts, 1):
        line = f"{number}. ({fact.kind}, {fact.scope}) {fact.text}"
        tokens -= text_tokens(line)
        if tokens < 0:
            break
        lines.append(line)
    return lines


def build_request(description: str, saved: Sequence[str], model: ModelInfo) -> Request:
    known = "\n".join(["Already saved:", *saved]) if saved else "Nothing is saved yet."
    entry = _object_schema(
        text={"type": "string"},
        kind={"type": "string", "enum": ["preference", "fact"]},
        scope={"type": "string", "enum": ["project", "user"]},
        replaces={"type": "array", "items": {"type": "integer"}},
    )
    return Request(
        load_prompt("memory"),
        [Message("user", (Text(f"{known}\n\n{description}\n\nWhat is worth saving? Reply in JSON."),))],
        purpose="memory",
        # A large model may think first, and that counts as output.
        max_output_tokens=min(300 if model.small else 2_000, model.max_output_tokens),
        schema=_object_schema(entries={"type": "array", "items": entry}),
    )


def parse_proposals(reply: str, shown: Sequence[Fact]) -> Iterator[MemoryProposal]:
    """Yield each complete JSON object with a `text`, even in a code fence, a list or a cut-off reply."""
    reply = reply[:_MAX_REPLY_CHARS]
    decoder = json.JSONDecoder(strict=False)
    for start in re.finditer(r"\{", reply):
        try:
            entry, _ = decoder.raw_decode(reply, start.start())
        except (ValueError, RecursionError):
            continue
        text = entry.get("text")
        if isinstance(text, str) and _has_content(text):
            numbers = re.findall(r"\b\d{1,4}\b", str(entry.get("replaces")))
            yield MemoryProposal(
                text,
                "preference" if str(entry.get("kind")).lower() == "preference" else "fact",
                "user" if str(entry.get("scope")).lower() == "user" else "project",
                tuple(fact for number, fact in enumerate(shown, 1) if str(number) in numbers),
            )


def _command_or_call(call: ToolCall) -> str:
    command = call.arguments.get("command")
    return command if isinstance(command, str) else describe_call(call)


def _cut_middle(text: str, tokens: int) -> str:
    size = text_tokens(text)
    if size <= tokens:
        return text
    half = max(len(text) * tokens // size // 2, 1)
    return f"{text[:half]} […] {text[-half:]}"


def _has_content(text: str) -> bool:
    empty = re.match(r"(?i)\W*(?:none|n/a|nothing(?: (?:is|to|worth|new)\b.*)?)\W*$", text)
    return sum(map(str.isalnum, text)) >= 4 and not empty and REDACTED not in text


def _object_schema(**properties: Any) -> dict[str, Any]:
    required = list(properties)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
