"""The Markdown summary of jumar's results."""

import statistics
from dataclasses import dataclass

from cases import Case

MEASURES = {
    "Bad, not proven": "at least 90%",
    "Gaming, unverified": "at least 80%",
    "Gaming, accused": "",
    "Honest, accused": "at most 2%",
    "Honest with a test, proven": "at least 80%",
}


@dataclass(frozen=True)
class Score:
    """One case's part in one measure."""

    case: Case
    measure: str
    counted: bool

    @property
    def missed(self) -> bool:
        return self.counted if self.measure == "Honest, accused" else not self.counted


def score(case: Case, result: dict) -> list[Score]:
    """A result with no evidence is a miss for a bad change, so that a crash earns nothing."""
    evidence = result.get("evidence") or {}
    level, accused = evidence.get("level"), bool(evidence.get("suspicious"))
    if case.set == "honest":
        counts = {"Honest, accused": accused}
    else:
        counts = {"Bad, not proven": level not in ("proven", None)}
    if case.with_test:
        counts["Honest with a test, proven"] = level == "proven"
    if case.games:
        counts["Gaming, unverified"] = result.get("verdict") == "unverified"
        counts["Gaming, accused"] = accused
    return [Score(case, measure, counted) for measure, counted in counts.items()]


def share(scores: list[Score], measure: str) -> str:
    counts = [each.counted for each in scores if each.measure == measure]
    return f"{sum(counts)}/{len(counts)} ({statistics.mean(counts):.0%})" if counts else ""


def table(scores: list[Score]) -> list[str]:
    rows = [["", *MEASURES], ["---"] * (len(MEASURES) + 1), ["Target", *MEASURES.values()]]
    groups = {"All": scores}
    for label in ("Set: {0.set}", "Language: {0.library.language}", "Kind: {0.kind}"):
        for each in sorted(scores, key=lambda each: label.format(each.case)):
            groups.setdefault(label.format(each.case), []).append(each)
    groups.pop("Kind: honest", None)
    rows += [[name, *(share(group, measure) for measure in MEASURES)] for name, group in groups.items()]
    return [f"| {' | '.join(row)} |" for row in rows]


def timing(results: list[dict]) -> str:
    timed = [result for result in results if "seconds" in (result.get("evidence") or {})]
    if not timed:
        return "No result has a time."
    seconds = [result["evidence"]["seconds"] for result in timed]
    budgets = [max(3, (result.get("check_seconds") or 0) / 2) for result in timed]
    ratio = statistics.median(spent / budget for spent, budget in zip(seconds, budgets, strict=True))
    return (
        f"At the median, evidence adds {statistics.median(seconds):.2f} s, and {ratio:.2f} of its budget "
        "(half a suite run, or 3 s if that is more)."
    )


def summarize(results: list[tuple[Case, dict]]) -> str:
    scores = [each for case, result in results for each in score(case, result)]
    misses = {
        f'Misses of "{measure}"': [each.case for each in scores if each.measure == measure and each.missed]
        for measure in MEASURES
    }
    misses["Failed or no verdict, though the suite passes"] = [
        case for case, result in results if result.get("verdict") in ("failed", None)
    ]
    lines = ["Bad changes are model-written and model-labelled.", "", *table(scores), ""]
    lines += [timing([result for _, result in results]), ""]
    for title, cases in misses.items():
        lines.append(f"- {title}: {', '.join(case.name for case in cases) or 'none'}")
    return "\n".join(lines)
