"""An evaluation's report as a Markdown table, which reads well in a terminal too."""

from jumar.batch.evaluation.scores import EvaluationReport, Score
from jumar.core.usage import format_cost
from jumar.util.text import pluralize

HEADINGS = (
    *("Configuration", "Solved", "Rate", "95% interval", "False verified"),
    *("Calls", "Tokens", "Cost", "Seconds"),
)


def cells(score: Score) -> list[str]:
    if not score.trials:
        return [score.configuration, *["-"] * (len(HEADINGS) - 1)]
    return [
        score.configuration,
        f"{score.solved} of {score.solvable}",
        "-" if score.rate is None else f"{score.rate:.0%}",
        "-" if score.rate is None else "{:.0%} to {:.0%}".format(*score.interval),
        f"{score.false_verified} of {score.verified}",
        f"{score.calls:.1f}",
        f"{score.tokens:,.0f}",
        "unknown" if score.cost is None else format_cost(score.cost),
        f"{score.seconds:.0f}",
    ]


def notes(report: EvaluationReport) -> list[str]:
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
            lines.append(
                f"{score.configuration} lacks {pluralize(score.missing, 'run')}. Run the command again."
            )
    return lines


def markdown_report(report: EvaluationReport) -> str:
    rows = [HEADINGS, *map(cells, report.scores)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    return "\n".join([*lines, "", *notes(report)])
