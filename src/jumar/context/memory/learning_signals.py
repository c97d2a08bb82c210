"""Extracts what the user wrote in a turn, and detects signs that the turn is worth learning from."""

import re
from collections.abc import Collection, Sequence

from jumar.context.memory.terms import FUNCTION_WORDS, is_unspaced
from jumar.core.events import Event, ModelReplied, Steered, ToolFinished, TurnResumed, TurnStarted
from jumar.core.types.messages import ToolCall, ToolResult

_MAX_CHARS = 20_000
_STANDING_CUES = (
    # Not "always fails" or "never worked", which report a bug.
    r"\b(?:(?:always|never)(?! (?:\w+(?:[^s\W]s|[^e\W]ed)|been)\b)|from (?:now|here) on|going forward|"
    r"in (?:the )?future|next time|every time|each time|whenever|remember|keep in mind|prefer\w*|as a rule|"
    r"(?:i|we) (?:(?:do not|don['’]t) )?(?:like|hate|dislike|use)|(?:i['’]d|i would) rather|"
    r"toujours|jamais|désormais|dorénavant|à l['’]avenir|à partir de maintenant|chaque fois|préf[èée]r\w+|"
    r"retiens|retenez|souviens|n['’]oublie\w*|systématiquement|"
    r"siempre|nunca|prefiero|recuerda|de ahora en adelante|a partir de a[hg]ora|sempre|prefiro|lembre\w*|"
    r"d['’]ora in poi|preferisco|ricorda\w*|immer|nie|niemals|ab (?:jetzt|sofort)|künftig|bevorzug\w+|"
    r"altijd|nooit|voortaan|alltid|aldrig|zawsze|nigdy|her zaman|asla|selalu|luôn)\b|"
    r"总是|總是|始终|始終|永远|永遠|一律|以后|以後|今后|今後|从现在|從現在|每次|记住|記住|记得|記得|"
    r"喜欢|喜歡|偏好|习惯|習慣|务必|绝不|从不|下次|常に|必ず|いつも|これから|覚えて"
)
_CORRECTION_CUES = (
    r"(?:^|[.!?\n] *)(?:no|nope|non|nein|wrong|actually|stop)\b|"
    r"\b(?:do not|don['’]t|instead|rather than|avoid|i (?:said|told you|meant|want you to)|you should\w*|"
    r"that['’]?s (?:not|wrong)|make sure|convention|note that|fyi|"
    r"plutôt|au lieu d|évite\w*|arrête\w*|je t['’]ai dit|ne \w+ (?:pas|plus)|n['’]\w+ (?:pas|plus)|"
    r"en (?:vez|lugar) de|em vez de|invece|(?:an)?statt)\b|, not \w|"
    r"不要|别再|别用|不对|不對|错了|錯了|而不是|应该|應該|不许|禁止|ではなく|しないで"
)
_COMMON_IMPERATIVES = frozenset(
    ["add", "fix", "run", "read", "write", "make", "show", "list", "find", "update", "remove", "say", "test"]
)


def worth_learning(turn: Sequence[Event], *, piped: bool = True, routine_tools: Collection[str]) -> bool:
    """Whether the turn may have taught something. It only gates a model call, so it errs towards yes."""
    for text in extract_user_texts(turn, piped=piped):
        is_correction = re.search(_CORRECTION_CUES, text.lower())
        if is_correction or is_standing_instruction(text) or _in_another_language(text):
            return True
    return any(isinstance(event, Steered) for event in turn) or bool(find_recoveries(turn, routine_tools))


def is_standing_instruction(text: str) -> bool:
    return bool(re.search(_STANDING_CUES, text.lower()))


def extract_user_texts(turn: Sequence[Event], *, piped: bool) -> list[str]:
    """Return what the user wrote, without code blocks and quotations.

    Piped input follows the prompt after a blank line, so with `piped` only the first paragraph counts.
    """
    texts = []
    for event in turn:
        if isinstance(event, TurnStarted | TurnResumed) and not event.agent:
            texts.append(event.prompt.partition("\n\n")[0] if piped else event.prompt)
        elif isinstance(event, Steered):
            texts.append(event.text)
    unquoted = (re.sub(r"(?ms)```.*?(?:```|\Z)|^ *>[^\n]*", "\n", text[:_MAX_CHARS]) for text in texts)
    return [text.strip() for text in unquoted if text.strip()]


def find_recoveries(
    turn: Sequence[Event], routine_tools: Collection[str]
) -> list[tuple[ToolCall, ToolResult, list[ToolCall]]]:
    """Return each failed call, with its result and the different calls that then worked.

    A command that fails and later passes unchanged is ordinary debugging, and teaches nothing. Neither do
    failures of `routine_tools`, such as the file tools.
    """
    calls: dict[str, ToolCall] = {}
    ran = []
    for event in turn:
        if isinstance(event, ModelReplied):
            calls.update((call.id, call) for call in event.message.calls)
        elif isinstance(event, ToolFinished) and not event.denied and event.result.call_id in calls:
            ran.append((calls[event.result.call_id], event.result))
    found = []
    for index, (call, result) in enumerate(ran):
        if not result.is_error or call.name in routine_tools:
            continue
        later = ran[index + 1 : index + 9]
        worked = [other for other, outcome in later if other.name == call.name and not outcome.is_error]
        if worked and _command(worked[0]) != _command(call):
            found.append((call, result, worked[:3]))
    return found


def _command(call: ToolCall) -> object:
    return call.arguments.get("command", call.arguments)


def _in_another_language(text: str) -> bool:
    """Whether the text is in a language that the cues do not cover, so that the model must judge it."""
    words = [word.strip(".,;:!?") for word in text.lower().split()]
    foreign = [c for c in text if c.isalpha() and c > "\u036f" and not "\u3400" <= c <= "\u9fff"]
    if len(foreign) >= 8:
        return True
    spaced = [word for word in words if word.isalpha() and not is_unspaced(word[0])]
    known = sum(word in FUNCTION_WORDS or word in _COMMON_IMPERATIVES for word in spaced)
    return len(spaced) >= 4 and known * 8 < len(spaced)
