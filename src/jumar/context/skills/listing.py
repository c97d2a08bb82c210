"""Builds the list of skills for the system prompt."""

from collections.abc import Callable, Sequence

from jumar.context.skills.discovery import Skill
from jumar.core.tokens import text_tokens
from jumar.util.text import join_truncated, pluralize, shorten

_HEADING = "# Skills\nWhen one fits the task, load it with the Skill tool before you start."
_MIN_TOKENS, _MAX_TOKENS = 250, 5_000
_DESCRIPTION_LENGTHS = (1_536, 800, 500, 350, 250, 160, 100, 60, 0)


def format_listing(skills: Sequence[Skill], window: int, warn: Callable[[str], None]) -> str:
    """List the skills within a budget: shorten descriptions first, then drop them, then drop names."""
    if not skills:
        return ""
    budget = min(max(window // 50, _MIN_TOKENS), _MAX_TOKENS)
    for length in _DESCRIPTION_LENGTHS:
        lines = [_line(skill, length) for skill in skills]
        if text_tokens("\n".join(lines)) <= budget:
            break
    shown = []
    room = budget
    for line in lines:
        room -= text_tokens(line + "\n")
        if length == 0 and room < 0:
            break
        shown.append(line)
    advice = "Set `disable-model-invocation: true` on those that only you start."
    limit = f"The list of skills gets {budget:,} tokens of this model's window"
    if absent := [skill.name for skill in skills[len(shown) :]]:
        warn(f"{limit}, so the model sees no descriptions, and not {join_truncated(absent)}. {advice}")
        shown.append(f"({pluralize(len(absent), 'more skill')} did not fit.)")
    elif cut := [skill.name for skill in skills if len(skill.description) > length]:
        action = "cut" if length else "left out"
        warn(f"{limit}, so descriptions are {action} for {join_truncated(cut)}. {advice}")
    return "\n".join([_HEADING, *shown])


def _line(skill: Skill, length: int) -> str:
    if not (length and skill.description):
        return f"- {skill.name}"
    usage = f"{skill.name} {shorten(skill.argument_hint, 60)}".rstrip()
    return f"- {usage}: {shorten(skill.description, length)}"
