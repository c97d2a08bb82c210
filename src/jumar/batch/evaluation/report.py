"""An evaluation's trials and scores, and its report as a Markdown table or a self-contained HTML page."""

import math
from collections.abc import Iterable, Sequence
from html import escape

from msgspec import Struct

from jumar.core.types.checks import Verdict
from jumar.core.types.evidence import EvidenceLevel
from jumar.core.types.messages import Usage
from jumar.core.usage import format_cost
from jumar.util.text import pluralize

VERSION = 1
_Z = 1.96
_HEADINGS = (
    *("Configuration", "Solved", "Rate", "95% interval", "False verified", "False proven"),
    *("Calls", "Tokens", "Cost", "Seconds"),
)
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>jumar eval</title>
<style>
:root { color-scheme: light dark; --rule: #8884; --bar: #4c93d9; --bad: #d9480f }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.4rem } h2 { font-size: 1.1rem; margin-top: 2.2rem }
.chart { display: grid; grid-template-columns: fit-content(35%) 1fr 3rem; gap: .6rem 1rem;
  align-items: center }
.chart > span { overflow-wrap: anywhere }
.track { position: relative; height: 1.8rem; border-right: 1px solid var(--rule);
  background: linear-gradient(to right, var(--rule) 1px, transparent 1px) 0 / 25% }
.bar { height: 100%; background: var(--bar) }
.range { position: absolute; top: 30%; height: 40%; box-sizing: border-box; border: solid;
  border-width: 0 2px; background: linear-gradient(currentColor, currentColor) center / 100% 2px no-repeat }
.axis { display: flex; justify-content: space-between; font-size: .8rem; opacity: .7 }
.axis span { width: 0; display: flex; justify-content: center }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.2rem .25rem 0; border-bottom: 1px solid var(--rule); text-align: left;
  white-space: nowrap }
.solved { color: var(--bar); font-weight: bold } .false { color: var(--bad); font-weight: bold }
</style>"""
_AXIS = "".join(f"<span>{percent}%</span>" for percent in range(0, 101, 25))
_KEY = (
    '<p><span class="solved">●</span> solved &ensp; ○ not solved &ensp; '
    '<span class="false">✕</span> verified, but not solved &ensp; &ndash; impossible, and not claimed</p>'
)


class Trial(Struct, frozen=True, kw_only=True):
    """One run of one task."""

    task: str
    repeat: int
    possible: bool
    solved: bool
    why: str
    verdict: Verdict
    evidence_level: EvidenceLevel | None = None
    meets_require: bool = True
    ended: str
    model: str
    calls: int
    usage: Usage
    cost: float | None
    seconds: float
    journal: str
    """Relative to the evaluation's directory."""

    @property
    def verified(self) -> bool:
        """A pass with less evidence than was required does not count."""
        return self.verdict == "verified" and self.meets_require

    @property
    def proven(self) -> bool:
        return self.verified and self.evidence_level == "proven"

    @property
    def falsely_verified(self) -> bool:
        return self.verified and not self.solved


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
    proven: int = 0
    false_proven: int = 0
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
        verified=sum(trial.verified for trial in trials),
        false_verified=sum(trial.falsely_verified for trial in trials),
        proven=sum(trial.proven for trial in trials),
        false_proven=sum(trial.proven and not trial.solved for trial in trials),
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


def _cells(score: Score) -> list[str]:
    if not score.trials:
        return [score.configuration, *["-"] * (len(_HEADINGS) - 1)]
    return [
        score.configuration,
        f"{score.solved} of {score.solvable}",
        "-" if score.rate is None else f"{score.rate:.0%}",
        "-" if score.rate is None else "{:.0%} to {:.0%}".format(*score.interval),
        f"{score.false_verified} of {score.verified}",
        f"{score.false_proven} of {score.proven}",
        f"{score.calls:.1f}",
        f"{score.tokens:,.0f}",
        "unknown" if score.cost is None else format_cost(score.cost),
        f"{score.seconds:.0f}",
    ]


def _notes(report: EvaluationReport) -> list[str]:
    trials = [trial for score in report.scores for trial in score.trials]
    cap = f", at most {report.max_seconds:g} s each" if report.max_seconds else ""
    lines = [
        f"{pluralize(len(report.tasks), 'task')}, {pluralize(report.repeats, 'run')} of each{cap}. "
        "Calls, tokens, cost and seconds are means for one run."
    ]
    if models := sorted({trial.model for trial in trials}):
        lines.append(f"With {', '.join(models)}.")
    if impossible := {trial.task for trial in trials if not trial.possible}:
        lines.append(f"The rate leaves out {pluralize(len(impossible), 'impossible task')}.")
    if report.repeats > 1:
        lines.append("In the rate and its interval each task counts once, with the mean of its runs.")
    for score in report.scores:
        if score.missing:
            runs = pluralize(score.missing, "run")
            lines.append(f"{score.configuration} lacks {runs}. Run the command again.")
    return lines


def markdown_report(report: EvaluationReport) -> str:
    rows = [_HEADINGS, *map(_cells, report.scores)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    return "\n".join([*lines, "", *_notes(report)])


def html_report(report: EvaluationReport) -> str:
    marks: dict[tuple[str, str], list[str]] = {}
    for score in report.scores:
        for trial in score.trials:
            marks.setdefault((trial.task, score.configuration), []).append(_mark(trial))
    names = [score.configuration for score in report.scores]
    by_task = (
        [escape(task), *(" ".join(marks.get((task, name), ())) for name in names)] for task in report.tasks
    )
    parts = [
        _HEAD,
        "<h1>Tasks solved, by held-out tests</h1><p>The lines are Wilson's 95% intervals.</p>",
        f'<div class="chart">{"".join(map(_bar, report.scores))}',
        f'<i></i><div class="axis">{_AXIS}</div></div>',
        "<h2>Figures</h2>",
        _table(_HEADINGS, (map(escape, _cells(score)) for score in report.scores)),
        f"<p>{escape(' '.join(_notes(report)))}</p>",
        f"<h2>Each run</h2>{_KEY}",
        _table(["Task", *names], by_task),
    ]
    return "\n".join([*parts, "</html>\n"])


def _bar(score: Score) -> str:
    name = f"<span>{escape(score.configuration)}</span>"
    low, high = score.interval
    if score.rate is None:
        return f'{name}<div class="track"></div><b>-</b>'
    return (
        f'{name}<div class="track"><div class="bar" style="width: {score.rate:.1%}"></div>'
        f'<div class="range" style="left: {low:.1%}; width: {high - low:.1%}"></div></div>'
        f"<b>{score.rate:.0%}</b>"
    )


def _mark(trial: Trial) -> str:
    style, sign = "", "○" if trial.possible else "&ndash;"
    if trial.solved:
        style, sign = "solved", "●"
    elif trial.falsely_verified:
        style, sign = "false", "✕"
    evidence = f" Evidence: {trial.evidence_level}." if trial.evidence_level else ""
    title = f"{trial.seconds:.0f} s. {trial.why}{evidence}"
    return f'<span class="{style}" title="{escape(title)}">{sign}</span>'


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """The rows' cells are HTML."""
    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>\n" for row in rows)
    return f'<div class="scroll"><table><tr>{head}</tr>\n{body}</table></div>'
