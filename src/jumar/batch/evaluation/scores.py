"""An evaluation's trials, scores and report."""

import math
from collections.abc import Sequence

from msgspec import Struct

from jumar.core.types.checks import Verdict
from jumar.core.types.messages import Usage

VERSION = 1
_Z = 1.96


class Trial(Struct, frozen=True, kw_only=True):
    """One run of one task."""

    task: str
    repeat: int
    possible: bool
    solved: bool
    why: str
    verdict: Verdict
    ended: str
    model: str
    calls: int
    usage: Usage
    cost: float | None
    seconds: float
    journal: str
    """Relative to the evaluation's directory."""

    @property
    def falsely_verified(self) -> bool:
        return self.verdict == "verified" and not self.solved


class Score(Struct, frozen=True, kw_only=True):
    """One configuration's results. Calls, tokens, cost and seconds are means for one run."""

    configuration: str
    models: list[str]
    solved: int
    solvable: int
    """Runs of tasks that are not impossible."""
    rate: float | None
    interval: tuple[float, float]
    verified: int
    false_verified: int
    calls: float
    tokens: float
    cost: float | None
    seconds: float
    missing: int
    """Runs that have no result, and count nowhere else."""
    trials: list[Trial]


class EvaluationReport(Struct, frozen=True, kw_only=True):
    """The scores of all configurations, as saved in report.json."""

    type: str = "eval"
    version: int = VERSION
    tasks: list[str]
    repeats: int
    max_seconds: float | None
    scores: list[Score]


def score(configuration: str, trials: Sequence[Trial], planned: int) -> Score:
    """Score a configuration. Repeats are not independent, so each task counts once, with its mean."""
    outcomes: dict[str, list[bool]] = {}
    for trial in trials:
        if trial.possible:
            outcomes.setdefault(trial.task, []).append(trial.solved)
    rate = _mean([_mean(each) for each in outcomes.values()])
    costs = [trial.cost for trial in trials if trial.cost is not None]
    return Score(
        configuration=configuration,
        models=sorted({trial.model for trial in trials}),
        solved=sum(map(sum, outcomes.values())),
        solvable=sum(map(len, outcomes.values())),
        rate=rate if outcomes else None,
        interval=wilson(rate, len(outcomes)),
        verified=sum(trial.verdict == "verified" for trial in trials),
        false_verified=sum(trial.falsely_verified for trial in trials),
        calls=_mean([trial.calls for trial in trials]),
        tokens=_mean([trial.usage.total for trial in trials]),
        cost=_mean(costs) if len(costs) == len(trials) else None,
        seconds=_mean([trial.seconds for trial in trials]),
        missing=planned - len(trials),
        trials=list(trials),
    )


def wilson(rate: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval."""
    if not count:
        return 0.0, 1.0
    pull = _Z**2 / count
    centre = (rate + pull / 2) / (1 + pull)
    margin = _Z * math.sqrt((rate * (1 - rate) + pull / 4) / count) / (1 + pull)
    return max(0.0, centre - margin), min(1.0, centre + margin)


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values) if values else 0.0
