"""Ranks the candidates that pass, since tests often let a wrong one through."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from jumar.core.budget import LimitReached, MeteredModel
from jumar.verify.repair.candidate import Candidate
from jumar.verify.repair.locate import Located
from jumar.verify.repair.prompts import plain_request
from jumar.verify.repair.search import Finding, trial_of

_MAX_SCORED = 7
_MAX_COMPARED = 4
_MAX_REFUSED = 4
_MODEL_SHARE = 0.5
"""A small model is often sure and wrong, so its log-probabilities count for only this much."""
_NATS_PER_CHAR = 0.25
"""What any further character of code costs. Without it, the model would always favour a deletion."""
_OWN_GAIN = 4.0
"""Used in place of `_gain` for code that the model wrote, which it finds likely whether right or wrong."""
_LOST_CODE_PENALTY = 2
_MAX_SUPPORT = 12
"""A change that this many tests run counts as well tested. More do not raise its score."""
# The lowest scores, after adding the tests' support, at which a change is kept at once, or kept at all.
_SURE, _PLAUSIBLE = -2.0, -7.0
_SURE_WITHOUT_A_MODEL = 0.0
# Code that is not well tested lets many edits pass, so there `_gain` must also reach these.
_SURE_GAIN, _PLAUSIBLE_GAIN = 0.0, -6.0
_HARDLY_TESTED = 3
"""With more tests than this, a low gain alone refuses nothing: on real code, true fixes can have one."""


class Ranked(Struct, frozen=True):
    """A finding with its score, which is a logarithm."""

    finding: Finding
    score: float
    is_sure: bool
    """It is likely enough to keep without looking for a better one."""
    is_plausible: bool
    """If not, it only suits the tests: few of them run it, and nobody would write it."""
    is_well_tested: bool


class Chooser:
    """Scores findings by how common such a change is, by the model's likelihood, and by coverage."""

    def __init__(self, located: Located) -> None:
        self._testbed = located.testbed
        self._ranked: dict[Finding, Ranked] = {}

    async def rank(self, findings: Sequence[Finding], model: MeteredModel) -> list[Ranked]:
        """Return the plausible findings, the best first. Scoring takes seconds, so only a few get a score."""
        likeliest = sorted(
            findings, key=lambda each: (not each.is_the_models, -each.suspect.score * each.weight)
        )
        plausible: dict[Candidate, Ranked] = {}
        refused = 0
        for finding in likeliest[:_MAX_SCORED]:
            try:
                if finding not in self._ranked:
                    self._ranked[finding] = await self._score(finding, model)
            except LimitReached:
                if plausible:
                    break
                raise
            ranked = self._ranked[finding]
            if ranked.is_plausible:
                plausible.setdefault(finding.candidate, ranked)
            else:
                refused += 1
            if len(plausible) == _MAX_COMPARED or refused == _MAX_REFUSED:
                break
        return sorted(plausible.values(), key=lambda each: -each.score)

    async def _score(self, finding: Finding, model: MeteredModel) -> Ranked:
        gain = _OWN_GAIN if finding.is_the_models else await _gain(finding.candidate, model)
        score = math.log(finding.weight) + _MODEL_SHARE * (gain or 0)
        if await self._loses_code(finding):
            score -= _LOST_CODE_PENALTY
        support = _MAX_SUPPORT
        if self._testbed:
            support = len(finding.outcome.fixed) + self._testbed.passing_through(finding.suspect.statement)
        # The more tests run the code, the less likely it is that a wrong change passes them all.
        trust = score + math.log(min(support, _MAX_SUPPORT))
        is_sure, is_plausible, is_well_tested = trust >= _SURE, trust >= _PLAUSIBLE, support >= _MAX_SUPPORT
        if finding.is_the_models:
            is_sure = is_plausible = True
        elif gain is None:
            is_sure = trust >= _SURE_WITHOUT_A_MODEL
        elif not is_well_tested:
            is_sure = is_sure and gain >= _SURE_GAIN
            is_plausible = is_plausible and (gain >= _PLAUSIBLE_GAIN or support > _HARDLY_TESTED)
        score += math.log(finding.suspect.score)
        return Ranked(finding, score, is_sure, is_plausible, is_well_tested)

    async def _loses_code(self, finding: Finding) -> bool:
        """Whether it only deletes code or switches a branch off, the easiest ways to pass a weak test."""
        candidate = finding.candidate
        old, new = (Counter(re.findall(r"\w+", text)) for text in (candidate.old_text, candidate.new_text))
        if new < old:
            return True
        # A line that is only reindented, say out of a loop, may rightly run less often.
        if candidate.old_text.split() == candidate.new_text.split():
            return False
        return bool(self._testbed and await self._testbed.lines_lost(trial_of(finding.suspect, candidate)))


async def _gain(candidate: Candidate, model: MeteredModel) -> float | None:
    """How much likelier the model finds the new code than the old, as a logarithm, if it can say."""
    if candidate.unit is None:
        return None
    lines, start = candidate.source.lines, candidate.rows.start
    while start and not lines[start - 1].strip():  # the prefill ends with the last line of code
        start -= 1
    gap = "\n" * (1 + candidate.rows.start - start)
    # An added or removed line is judged by what follows it.
    following = ""
    if not candidate.rows or not candidate.lines:
        for line in lines[candidate.rows.stop :]:
            following += f"{line}\n"
            if line.strip():
                break
    old, new = (gap + text + following for text in (candidate.old_text, candidate.new_text))
    found = await model.likelihoods(plain_request(candidate.unit, start), [old, new])
    if found is None:
        return None
    return found[1] - found[0] + _NATS_PER_CHAR * (len("".join(new.split())) - len("".join(old.split())))
