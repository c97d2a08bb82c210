"""The list of skills that sits in the prompt."""

from collections.abc import Callable, Sequence

from jumar.context.skills.discovery import Skill
from jumar.core.tokens import text_tokens
from jumar.util.text import join_truncated, pluralize, shorten

_HEADING = "# Skills\nWhen one fits the task, load it with the Skill tool before you start."
_LEAST_TOKENS, _MOST_TOKENS = 250, 5_000
_LENGTHS = (1_536, 800, 500, 350, 250, 160, 100, 60, 0)


def listing(skills: Sequence[Skill], window: int, warn: Callable[[str], None]) -> str:
    """Descriptions shrink first, then go, and only then do names."""
    if not skills:
        return ""
    budget = min(max(window // 50, _LEAST_TOKENS), _MOST_TOKENS)
    for length in _LENGTHS:
        lines = [_line(skill, length) for skill in skills]
        if text_tokens("\n".join(lines)) <= budget:
            break
    shown, room = [], budget
    for line in lines:
        if length == 0 and (room := room - text_tokens(line + "\n")) < 0:
            break
        shown.append(line)
    advice = "Set `disable-model-invocation: true` on those that only you start."
    limit = f"The list of skills gets {budget:,} tokens of this model's window"
    if absent := [skill.name for skill in skills[len(shown) :]]:
        warn(f"{limit}, so the model sees no descriptions, and not {join_truncated(absent)}. {advice}")
        shown.append(f"({pluralize(len(absent), 'more skill')} did not fit.)")
    elif cut := [skill.name for skill in skills if len(skill.description) > length]:
        warn(
            f"{limit}, so descriptions are {'cut' if length else 'left out'} for {join_truncated(cut)}. {advice}"
        )
    return "\n".join([_HEADING, *shown])


def _line(skill: Skill, length: int) -> str:
    if not (length and skill.description):
        return f"- {skill.name}"
    return (
        f"- {skill.name} {shorten(skill.argument_hint, 60)}".rstrip()
        + f": {shorten(skill.description, length)}"
    )
