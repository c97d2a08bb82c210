"""Tries single edits of the suspects, the likeliest first, with no model."""

import functools
import heapq
import time
from collections import Counter

from msgspec import Struct

from jumar.util.threads import in_thread
from jumar.verify.repair.candidate import Candidate
from jumar.verify.repair.edits import edits_of
from jumar.verify.repair.edits.scope import Scope, Vocabulary
from jumar.verify.repair.locate import Located
from jumar.verify.repair.outcome import Outcome, Trial
from jumar.verify.repair.source import SourceFile
from jumar.verify.repair.suspects import Suspect

_BATCH = 60
_SLOW_COST = 8
"""A trial that starts the runner waits for this many that do not."""
_MAX_VOCABULARIES = 6
_MIN_SHARE = 0.002
"""Of the first suspect's score. Less likely edits are not tried."""
_RIVAL_SHARE = 0.1
"""Once an edit passes, the search goes on among those that are at least this likely, for a short time."""
_RIVAL_SECONDS = 2
_TRIALS_TO_CLEAR = 5


class Finding(Struct, frozen=True):
    """A candidate that fixes a test in the scratch copy, and breaks none of those tried."""

    suspect: Suspect
    candidate: Candidate
    outcome: Outcome
    weight: float
    """How common such a change is, where 1 is the most common."""
    is_the_models: bool = False


def trial_of(suspect: Suspect, candidate: Candidate) -> Trial:
    return Trial(candidate, suspect.test, suspect.is_fast and candidate.unit is suspect.statement.unit)


class EditSearch:
    """A search that can be paused. What its trials show about each suspect also guides the model."""

    def __init__(self, located: Located) -> None:
        self._sources, self._suspects, self._testbed = located.sources, located.suspects, located.testbed
        self._edits: dict[Suspect, list[tuple[float, Candidate]]] = {}
        """Those not yet tried, the likeliest last."""
        self._effects = {suspect: Counter[str]() for suspect in self._suspects}
        self._vocabularies: dict[SourceFile, Vocabulary] = {}
        self.tried: set[Candidate] = set()
        self.unconfirmed: set[Candidate] = set()
        """The edits that help, and that the model has not also written."""
        self.is_exhausted = not self._suspects or not self._testbed

    def score(self, suspect: Suspect) -> float:
        """A suspect's score, raised if its edits helped the test, and lowered if they made no difference."""
        effects = self._effects[suspect]
        if effects["passes"] or effects["further"]:
            return 3 * suspect.score
        if effects["other"]:
            return 1.5 * suspect.score
        return 0.3 * suspect.score if effects["same"] >= _TRIALS_TO_CLEAR else suspect.score

    async def run(self, seconds: float) -> list[Finding]:
        """Search until the time is up, or soon after an edit fixes every failing test."""
        assert self._testbed
        deadline, findings = time.monotonic() + seconds, list[Finding]()
        floor = _MIN_SHARE * self._suspects[0].score
        while time.monotonic() < deadline:
            batch = await in_thread(functools.partial(self._next_batch, floor))
            if not batch:
                self.is_exhausted = not any(finding.outcome.is_complete for finding in findings)
                break
            trials = [trial_of(suspect, candidate) for suspect, _, candidate in batch]
            outcomes = await self._testbed.run(trials, min(1, deadline - time.monotonic()))
            for suspect, weight, candidate in reversed(batch[len(outcomes) :]):
                self._edits[suspect].append((weight, candidate))
                self.tried.remove(candidate)
            for (suspect, weight, candidate), outcome in zip(batch, outcomes, strict=False):
                self._effects[suspect][outcome.effect] += 1
                if outcome.helps:
                    findings.append(Finding(suspect, candidate, outcome, weight))
                    self.unconfirmed.add(candidate)
                if outcome.helps and outcome.is_complete:
                    floor = max(floor, _RIVAL_SHARE * suspect.score * weight)
                    deadline = min(deadline, time.monotonic() + _RIVAL_SECONDS)
        return findings

    def _next_batch(self, floor: float) -> list[tuple[Suspect, float, Candidate]]:
        queue = [(-self._priority(suspect), index) for index, suspect in enumerate(self._suspects)]
        heapq.heapify(queue)
        batch: list[tuple[Suspect, float, Candidate]] = []
        while queue and len(batch) < _BATCH:
            index = heapq.heappop(queue)[1]
            suspect = self._suspects[index]
            if self.score(suspect) * self._next_weight(suspect) < floor:
                continue
            if suspect not in self._edits:
                self._edits[suspect] = edits_of(self._scope(suspect))[::-1]
            else:
                weight, candidate = self._edits[suspect].pop()
                if candidate not in self.tried:
                    self.tried.add(candidate)
                    batch.append((suspect, weight, candidate))
            heapq.heappush(queue, (-self._priority(suspect), index))
        return batch

    def _next_weight(self, suspect: Suspect) -> float:
        edits = self._edits.get(suspect)
        if edits is None:
            return 1
        return edits[-1][0] if edits else 0

    def _priority(self, suspect: Suspect) -> float:
        is_fast = suspect.is_fast and self._testbed and self._testbed.is_screened(suspect.test)
        return self.score(suspect) * self._next_weight(suspect) / (1 if is_fast else _SLOW_COST)

    def _scope(self, suspect: Suspect) -> Scope:
        own = suspect.statement.unit.source
        files = list(dict.fromkeys([own, *(each.statement.unit.source for each in self._suspects)]))
        for file in files[:_MAX_VOCABULARIES]:
            if file not in self._vocabularies:
                self._vocabularies[file] = Vocabulary(file)
        first, *others = (self._vocabularies[file] for file in files[:_MAX_VOCABULARIES])
        types = suspect.call.types if suspect.call else {}
        test = self._sources.test_source(suspect.test)
        return Scope(suspect.statement, first, others, types, suspect.test.message, test)
