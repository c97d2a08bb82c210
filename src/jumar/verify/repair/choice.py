"""Ranks the candidates that pass, since tests often let a wrong one through."""

import math
from collections.abc import Sequence

from msgspec import Struct

from jumar.core.budget import MeteredModel
from jumar.verify.repair.candidate import Candidate
from jumar.verify.repair.locate import Located
from jumar.verify.repair.prompts import plain_request
from jumar.verify.repair.search import Finding, trial_of

_MAX_SCORED = 7
_MAX_COMPARED = 4
_MODEL_SHARE = 0.5
"""A small model is often sure and wrong, so its log-probabilities count for only this much."""
_NATS_PER_CHAR = 0.25
"""What any further character of code costs. Without it, the model would always favour a deletion."""
_DEAD_CODE_PENALTY = 2
_MAX_SUPPORT = 12
"""A change that this many tests run counts as well tested. More do not raise its score."""
# The lowest scores, after adding the tests' support, at which a change is kept at once, or kept at all.
_SURE, _PLAUSIBLE = -2.0, -7.0
_SURE_WITHOUT_A_MODEL = 0.0


class Ranked(Struct, frozen=True):
    """A finding with its score, which is a logarithm."""

    finding: Finding
    score: float
    is_sure: bool
    """It is likely enough to keep without looking for a better one."""
    is_plausible: bool
    """If not, it only suits the tests: few of them run it, and nobody would write it."""
    is_well_tested: bool = False


class Chooser:
    """Scores findings by how common such a change is, by the model's likelihood, and by coverage."""

    def __init__(self, located: Located) -> None:
        self._testbed = located.testbed
        self._ranked: dict[Candidate, Ranked] = {}

    async def rank(self, findings: Sequence[Finding], model: MeteredModel) -> list[Ranked]:
        """Return the plausible findings, the best first. Scoring takes seconds, so only a few get a score."""
        if len(findings) == 1 and findings[0].is_the_models:  # it would only be asked about its own code
            return [Ranked(findings[0], 0, is_sure=True, is_plausible=True)]
        likeliest = sorted(
            findings, key=lambda each: (not each.is_the_models, -each.suspect.score * each.weight)
        )
        plausible: list[Ranked] = []
        for finding in likeliest[:_MAX_SCORED]:
            if finding.candidate not in self._ranked:
                self._ranked[finding.candidate] = await self._score(finding, model)
            ranked = self._ranked[finding.candidate]
            if ranked.is_plausible:
                plausible.append(ranked)
            if len(plausible) == _MAX_COMPARED:
                break
        return sorted(plausible, key=lambda each: -each.score)

    async def _score(self, finding: Finding, model: MeteredModel) -> Ranked:
        gain = await _gain(finding.candidate, model)
        score = math.log(finding.weight) + _MODEL_SHARE * (gain or 0)
        support = _MAX_SUPPORT
        if self._testbed:
            # As when a branch is switched off.
            if await self._testbed.lines_lost(trial_of(finding.suspect, finding.candidate)):
                score -= _DEAD_CODE_PENALTY
            support = len(finding.outcome.fixed) + self._testbed.passing_through(finding.suspect.statement)
        # The more tests run the code, the less likely it is that a wrong change passes them all.
        trust = score + math.log(min(support, _MAX_SUPPORT))
        is_sure = trust >= _SURE
        if gain is None:
            is_sure = finding.is_the_models or trust >= _SURE_WITHOUT_A_MODEL
        score += math.log(finding.suspect.score)
        return Ranked(finding, score, is_sure, trust >= _PLAUSIBLE, is_well_tested=support >= _MAX_SUPPORT)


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
        following = next((f"{line}\n" for line in lines[candidate.rows.stop :] if line.strip()), "")
    old, new = (gap + text + following for text in (candidate.old_text, candidate.new_text))
    found = await model.likelihoods(plain_request(candidate.unit, start), [old, new])
    if found is None:
        return None
    return found[1] - found[0] + _NATS_PER_CHAR * (len("".join(new.split())) - len("".join(old.split())))
