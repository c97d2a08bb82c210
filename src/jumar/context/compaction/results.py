"""The two cheap steps. Each gives, by call id, the text that is to take a result's place."""

from collections.abc import Sequence

from jumar.context.compaction.cutting import Archive, excerpt, level
from jumar.core.tokens import message_tokens, part_tokens, text_tokens
from jumar.core.types.messages import Message, ToolResult

_MASK = "[Old output, moved to "


def file_large(message: Message, tokens: int, archive: Archive) -> dict[str, str]:
    """Cut one message's results so that together they fit."""
    results = _results(message)
    cap = level(map(part_tokens, results), tokens)
    texts: dict[str, str] = {}
    for result in results:
        if part_tokens(result) > max(cap, _worth_moving(archive, brief=bool(texts))):
            place = archive.add(result.text, brief=bool(texts))
            text = excerpt(result.text, cap, f"[Cut for room. Whole at {place}]")
            texts[result.call_id] = text + "\n[No room for the image.]" * bool(result.images)
    return texts


def mask_old(messages: Sequence[Message], recent: int, archive: Archive) -> dict[str, str]:
    """Mask all but the results in the last `recent` tokens, and those that the model has yet to see."""
    end = len(messages) - 1
    recent -= message_tokens(messages[end])
    while end and (recent := recent - message_tokens(messages[end - 1])) >= 0:
        end -= 1
    texts: dict[str, str] = {}
    least = _worth_moving(archive, brief=False)
    for message in messages[:end]:
        large = [one for one in _results(message) if part_tokens(one) > least]
        for at, result in enumerate(one for one in large if not one.text.startswith(_MASK)):
            place = archive.add(result.text, brief=at > 0)
            texts[result.call_id] = f"{_MASK}{place}{', without its image' * bool(result.images)}]"
    return texts


def _worth_moving(archive: Archive, *, brief: bool) -> int:
    return 20 + text_tokens(archive.path.name if brief else str(archive.path))


def _results(message: Message) -> list[ToolResult]:
    return [part for part in message.parts if isinstance(part, ToolResult)]
