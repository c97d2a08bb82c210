"""Asking a model what a turn taught, and holding its answer to the rules."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from jumar.context.memory.grounding import related, users_sentence
from jumar.context.memory.signals import is_standing
from jumar.core.protocols.model import ModelInfo, Request
from jumar.core.types.memory import Fact, Kind
from jumar.core.types.messages import Message, Text
from jumar.util.secrets import REDACTED

MOST_ENTRIES = 3
_MOST_REPLY_CHARS = 20_000


class Proposal(Struct, frozen=True):
    text: str
    kind: Kind
    scope: str
    replaces: tuple[Fact, ...] = ()


def request(record: str, saved: Sequence[str], model: ModelInfo) -> Request:
    system = (Path(__file__).parents[1] / "prompts/memory.md").read_text(encoding="utf-8")
    known = "\n".join(["Already saved:", *saved]) if saved else "Nothing is saved yet."
    entry = _object(
        text={"type": "string"},
        kind={"type": "string", "enum": ["preference", "fact"]},
        scope={"type": "string", "enum": ["project", "user"]},
        replaces={"type": "array", "items": {"type": "integer"}},
    )
    return Request(
        system,
        [Message("user", (Text(f"{known}\n\n{record}\n\nWhat is worth keeping? Reply in JSON."),))],
        purpose="memory",
        # A large model may think first, and that counts as output.
        max_output_tokens=min(300 if model.small else 2_000, model.max_output_tokens),
        schema=_object(entries={"type": "array", "items": entry}),
    )


def proposals(reply: str, shown: Sequence[Fact]) -> Iterator[Proposal]:
    """Each whole object with a text, wherever it stands: in a fence, a bare list, or a reply cut short."""
    reply, decoder = reply[:_MOST_REPLY_CHARS], json.JSONDecoder(strict=False)
    for start in re.finditer(r"\{", reply):
        try:
            entry, _ = decoder.raw_decode(reply, start.start())
        except (ValueError, RecursionError):
            continue
        if isinstance(text := entry.get("text"), str) and _says_something(text):
            numbers = re.findall(r"\b\d{1,4}\b", str(entry.get("replaces")))
            yield Proposal(
                text,
                "preference" if str(entry.get("kind")).lower() == "preference" else "fact",
                "user" if str(entry.get("scope")).lower() == "user" else "project",
                tuple(fact for number, fact in enumerate(shown, 1) if str(number) in numbers),
            )


def vetted(proposal: Proposal, said: Sequence[str], *, read_other_text: bool) -> Proposal | None:
    """Only the user's words make or unmake a preference, or reach other projects."""
    sentence = users_sentence(proposal.text, said)
    if sentence and (proposal.kind == "preference" or is_standing(sentence)):
        replaces = tuple(
            old
            for old in proposal.replaces
            if (old.scope != "user" or proposal.scope == "user")
            and (old.kind == "fact" or not read_other_text or related(sentence, old.text))
        )
        return Proposal(sentence, "preference", proposal.scope, replaces)
    if proposal.kind == "preference":
        return None
    if sentence and proposal.scope == "user":
        return Proposal(
            sentence, "fact", "user", tuple(old for old in proposal.replaces if old.kind == "fact")
        )
    notes = tuple(old for old in proposal.replaces if old.kind == "fact" and old.scope != "user")
    return Proposal(proposal.text, "fact", "project" if proposal.scope == "user" else proposal.scope, notes)


def _says_something(text: str) -> bool:
    empty = re.match(r"(?i)\W*(?:none|n/a|nothing(?: (?:is|to|worth|new)\b.*)?)\W*$", text)
    return sum(map(str.isalnum, text)) >= 4 and not empty and REDACTED not in text


def _object(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
