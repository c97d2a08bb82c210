"""Limits what a model may save. A preference is stored in the user's words, never in the model's."""

import re
from collections.abc import Sequence

from msgspec import Struct

from jumar.context.memory.learning_signals import is_standing_instruction
from jumar.context.memory.terms import TermExtractor
from jumar.core.types.memory import Fact, FactKind

_SENTENCE_END = r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+|(?<=[。！？])|\s*\n\s*"
_CLAUSE_START = r"(?i)[,;:] +(?:(?:and|but|also|et|mais) +)?|[，；：]| (?:and|et) "
_MIN_OVERLAP = 0.6


class MemoryProposal(Struct, frozen=True):
    """An entry that a model wants to save, and the entries that it would replace."""

    text: str
    kind: FactKind
    scope: str
    replaces: tuple[Fact, ...] = ()


def vet_proposal(
    proposal: MemoryProposal, user_texts: Sequence[str], *, saw_tool_output: bool
) -> MemoryProposal | None:
    """Return what may be saved. Only the user's words can set or replace a preference, or be global."""
    sentence = _find_user_sentence(proposal.text, user_texts)
    if sentence and (proposal.kind == "preference" or is_standing_instruction(sentence)):
        replaces = tuple(
            old
            for old in proposal.replaces
            if (old.scope != "user" or proposal.scope == "user")
            and (old.kind == "fact" or not saw_tool_output or _are_related(sentence, old.text))
        )
        return MemoryProposal(sentence, "preference", proposal.scope, replaces)
    if proposal.kind == "preference":
        return None
    facts = tuple(old for old in proposal.replaces if old.kind == "fact")
    if sentence and proposal.scope == "user":
        return MemoryProposal(sentence, "fact", "user", facts)
    scope = "project" if proposal.scope == "user" else proposal.scope
    return MemoryProposal(proposal.text, "fact", scope, tuple(old for old in facts if old.scope != "user"))


def _find_user_sentence(proposal: str, user_texts: Sequence[str]) -> str | None:
    """Return the user's own words that the proposal repeats, if any."""
    # A small model copies the whole prompt, including the task, so match each sentence separately.
    matches = (_closest_sentence(part, user_texts) for part in re.split(_SENTENCE_END, proposal[:2_000]))
    standing = dict.fromkeys(match for match in matches if match and is_standing_instruction(match))
    return " ".join(standing) or _closest_sentence(proposal, user_texts)


def _closest_sentence(proposal: str, user_texts: Sequence[str]) -> str | None:
    extractor = TermExtractor()
    wanted = extractor.words(re.sub(r"(?i)^(?:the )?user (?:prefers|wants|likes)\b", "", proposal))

    def overlap(text: str) -> float:
        present = set(extractor.terms(text))
        return sum(not present.isdisjoint(word) for word in wanted) / max(len(wanted), 1)

    parts = [part for text in user_texts for part in re.split(_SENTENCE_END, text)]
    sentences = [part.strip().removeprefix("- ") for part in parts]
    best = max(reversed(sentences), key=overlap, default="")
    best_overlap = overlap(best)
    if best_overlap < _MIN_OVERLAP:
        return None
    # "Fix the bug, and always format the code": the task is not part of the preference.
    for boundary in reversed(list(re.finditer(_CLAUSE_START, best))):
        before, rest = best[: boundary.start()], best[boundary.end() :]
        if overlap(rest) == best_overlap and is_standing_instruction(rest) and not _is_qualifier(before):
            return rest
    return best


def _are_related(one: str, other: str) -> bool:
    extractor = TermExtractor()
    common = set(extractor.terms(one)) & set(extractor.terms(other))
    generic = set(extractor.terms("always never use now toujours jamais utilise 总是 不要 使用 以后"))
    return bool(common - generic)


def _is_qualifier(clause: str) -> bool:
    """Whether dropping the clause could change the rest's meaning, like a condition or negation."""
    limiting = r"(?i)\b(?:if|when|unless|in|for|not|never|no|si|quand|sauf|dans|pour|pas|jamais)\b"
    return bool(re.match(limiting, clause) or re.search(r"(?i)n['’]t\b|\bnot\b|如果|除非|时|不|别", clause))
