"""Asks the model for rewrites of the suspects, and tries what it writes in the scratch copy."""

import math
from collections import Counter
from collections.abc import Collection

from jumar.core.budget import MeteredModel
from jumar.core.events import RepairTried
from jumar.core.types.progress import Working
from jumar.verify.repair.candidate import Candidate
from jumar.verify.repair.locate import Located
from jumar.verify.repair.outcome import Outcome
from jumar.verify.repair.rewrites import Rewrite, candidates_from, plan_rewrites, rewrite_request
from jumar.verify.repair.search import EditSearch, Finding, trial_of
from jumar.verify.repair.shrink import shrink, size_of, with_the_old_comments
from jumar.verify.repair.source import CodeUnit
from jumar.verify.repair.suspects import Suspect
from jumar.verify.repair.testbed import Testbed

MAX_REQUESTS = 40
"""So many requests in a row may fail before the repair gives up."""
_SECONDS_PER_REPLY = 5
_MAX_SHRUNK = 3
_UNIT_DECAY = 0.85
"""Each failed request makes it a little less likely that the bug is in that function."""
_WEIGHT = 0.5
"""The weight of a one-line rewrite, on the scale of the search's edits."""


class ModelProposals:
    """The requests for one fix. The search's trials decide which suspects come first."""

    def __init__(self, located: Located, search: EditSearch) -> None:
        self._sources, self._suspects, self._testbed = located.sources, located.suspects, located.testbed
        self._search = search
        self._rewrites: list[Rewrite] | None = None
        self._last_unit: CodeUnit | None = None
        self._requests = 0

    @property
    def has_more(self) -> bool:
        if self._requests >= MAX_REQUESTS:
            return False
        return bool(self._suspects if self._rewrites is None else self._rewrites)

    async def ask(self, model: MeteredModel) -> list[Finding]:
        """Ask for the likeliest rewrite, and return those of its candidates that help."""
        if self._rewrites is None:
            self._rewrites = plan_rewrites(sorted(self._suspects, key=self._search.score, reverse=True))
            if not self._rewrites:
                return []
        rewrite = max(self._rewrites, key=self._priority)
        unit = self._last_unit = rewrite.suspect.statement.unit
        model.log.emit(Working("Asking the model"))
        request = rewrite_request(self._sources, rewrite)
        samples = await model.samples(request, rewrite.samples)
        self._requests += 1
        votes: Counter[Candidate] = Counter()
        for sample in samples:
            written = sample.text.removeprefix(request.prefill)
            candidates = candidates_from(rewrite, written, is_cut=sample.stop == "length")
            # With a scratch copy, `shrink` puts the comments back.
            votes.update(candidates if self._testbed else map(with_the_old_comments, candidates))
        unchanged = sum(count for candidate, count in votes.items() if candidate.is_empty)
        # Where the model keeps writing what is already there, that code is probably right.
        rewrite.weight *= 0.2 if 2 * unchanged > len(samples) else 0.5
        rewrite.attempts += 1
        for other in self._rewrites:
            if other.suspect.statement.unit is unit:
                other.weight *= _UNIT_DECAY

        # An edit that seemed only to suit the tests counts after all if the model writes it too.
        known = self._search.tried - self._search.unconfirmed
        new = [each for each, _ in votes.most_common() if not each.is_empty and each not in known]
        self._search.unconfirmed.difference_update(new)
        if not self._testbed:
            self._search.tried.update(new[:1])
            findings = [Finding(rewrite.suspect, each, Outcome(), 1) for each in new[:1]]
            reason = ""
        else:
            findings, reason = await self._try(self._testbed, rewrite.suspect, new, votes)
        if not new:
            tried = RepairTried(
                unit.source.path, unit.name, False, _why_nothing_new(votes), "the model's reply"
            )
            model.log.record(tried)
        elif not findings:
            model.log.record(RepairTried(unit.source.path, unit.name, False, reason, new[0].quote()))
        return findings

    def _priority(self, rewrite: Rewrite) -> float:
        """Another function costs the time to read it, and so must be clearly likelier."""
        is_read = rewrite.suspect.statement.unit is self._last_unit
        return math.sqrt(self._search.score(rewrite.suspect)) * rewrite.weight * (1.2 if is_read else 1)

    async def _try(
        self, testbed: Testbed, suspect: Suspect, candidates: list[Candidate], votes: Counter[Candidate]
    ) -> tuple[list[Finding], str]:
        """Return the candidates that help, each as small as it can be, and why the first does not."""
        outcomes = await testbed.run([trial_of(suspect, each) for each in candidates], _SECONDS_PER_REPLY)
        self._search.tried.update(candidates[: len(outcomes)])
        helping = [
            (each, outcome) for each, outcome in zip(candidates, outcomes, strict=False) if outcome.helps
        ]
        helping.sort(key=lambda pair: (-len(pair[1].fixed), size_of(pair[0])))
        findings: dict[Candidate, Finding] = {}
        for candidate, outcome in helping[:_MAX_SHRUNK]:
            if size_of(candidate) > size_of(helping[0][0]):
                break

            async def passes(smaller: Candidate, wanted: frozenset[str] = outcome.fixed) -> bool:
                found = (await testbed.run([trial_of(suspect, smaller)], 0))[0]
                return found.helps and found.fixed >= wanted

            least = await shrink(candidate, passes)
            weight = _WEIGHT * votes[candidate] / math.sqrt(size_of(least))
            findings.setdefault(least, Finding(suspect, least, outcome, weight, is_the_models=True))
        broke = bool(outcomes) and bool(outcomes[0].broke)
        return list(findings.values()), "it breaks a test" if broke else "the same tests fail"


def _why_nothing_new(candidates: Collection[Candidate]) -> str:
    if not candidates:
        return "it is not usable code"
    return "it is the old code" if all(each.is_empty for each in candidates) else "it was already tried"
