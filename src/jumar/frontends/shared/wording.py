"""News and results in the words that the front ends share."""

import re

from jumar.core.events import Compacted
from jumar.core.types.messages import ToolCall
from jumar.core.types.progress import Retrying
from jumar.frontends.shared.live_output import headline, tally
from jumar.session.controls import WindowUsage
from jumar.session.report import Report
from jumar.util.errors import JumarError
from jumar.util.text import join_truncated, printable, shorten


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
        "Fixed": join_truncated(report.judgement.fixed),
        "Newly failing": join_truncated(report.judgement.newly_failing),
        "Failed before too": join_truncated(report.judgement.still_failing),
        "Changed": join_truncated(changed, 20),
        "Of which tests or their set-up": join_truncated(
            [c.path for c in report.changes if c.role != "source"], 20
        ),
    }
    return [f"{title}: {text}" for title, text in rows.items() if text]


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, JumarError) else f"Unexpected {type(error).__name__}: {error}"


def window_lines(window: WindowUsage) -> list[str]:
    used = sum(share.tokens for share in window.shares)
    width = max(len(share.label) for share in window.shares)
    return [
        f"About {used:,} of {window.size:,} tokens ({used / window.size:.0%}) for {window.model}:",
        *(f"{share.tokens:>9,}  {share.label:<{width}}  {share.source}".rstrip() for share in window.shares),
    ]
