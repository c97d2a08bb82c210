"""News and results in the words that the front ends share."""

import re

from jumar.core.errors import JumarError
from jumar.core.events import Compacted
from jumar.core.messages import ToolCall
from jumar.core.progress import Retrying
from jumar.core.text import printable, shorten, some
from jumar.frontends.cli.live import headline, tally
from jumar.session.report import Report


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that its content cannot close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text.rstrip())}\n{fence}"


def call_title(agent: str, call: ToolCall) -> str:
    return printable(shorten((f"[{agent}] " if agent else "") + headline(call), 200))


def compaction(event: Compacted) -> str:
    return f"Compacted the context from {event.before:,} to {event.after:,} tokens."


def retry(news: Retrying, *, after_words: bool = False) -> str:
    void = " The reply above is void." * after_words
    return f"{news.reason.rstrip('.')}.{void} Trying again in {news.delay:.0f} s."


def findings(report: Report) -> list[str]:
    """What the harness found, a line each."""
    changed = [f"{change.path} ({change.kind})" for change in report.changes]
    rows = {
        "Not done": "" if report.done else report.reason.replace("_", " "),
        "Verdict": f"{report.verdict}. {report.judgement.reason}",
        "Tests before": tally(report.before) if report.before else "",
        "Tests after": tally(report.after) if report.after else "",
        "Fixed": some(report.judgement.fixed),
        "Newly failing": some(report.judgement.newly_failing),
        "Failed before too": some(report.judgement.still_failing),
        "Changed": some(changed, 20),
        "Of which tests or their set-up": some([c.path for c in report.changes if c.role != "source"], 20),
    }
    return [f"{title}: {text}" for title, text in rows.items() if text]


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, JumarError) else f"Unexpected {type(error).__name__}: {error}"
