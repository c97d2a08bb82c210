"""All that a crew writes or reads by itself: warnings, progress when asked for, and a review."""

import asyncio
import logging
import os
import sys

from jumar.core import events
from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.progress import Progress
from jumar.permissions.approvals import NOBODY
from jumar.util.encoding import decode
from jumar.util.text import printable, shorten


def warn(text: str) -> None:
    """Python shows it on stderr, unless the program has set up logging."""
    logging.getLogger("jumar").warning("%s", printable(text))


class Narrator:
    def __init__(self, *, verbose: bool) -> None:
        self._verbose = verbose
        self._warned: set[str] = set()

    def show(self, news: events.Event | Progress) -> None:
        if isinstance(news, events.Notice) and news.text not in self._warned:
            self._warned.add(news.text)
            warn(news.text)
        for line in _lines(news) if self._verbose else ():
            who = f"[{agent}] " if (agent := getattr(news, "agent", "")) else ""
            print(printable(shorten(who + " ".join(line[:500].split()), 160)), file=sys.stderr)


def _lines(news: events.Event | Progress) -> list[str]:
    match news:
        case events.SessionStarted():
            return [f"session {news.session_id}, model {news.model}, sandbox {news.sandbox}"]
        case events.TurnStarted() | events.AgentStarted():
            return [f"Task: {news.prompt}"]
        case events.ModelReplied(message=message):
            calls = [f"> {call.name} {call.arguments}" for call in message.calls]
            return [message.text, *calls] if message.text.strip() else calls
        case events.ToolFinished(result=result) if result.is_error:
            return [f"! {result.text}"]
        case events.TurnEnded():
            return [f"Ended: {news.reason}. Verdict: {news.judgement.verdict}. {news.judgement.reason}"]
    return []


def is_there() -> bool:
    """A job in the background may have the terminal open, but would be stopped for reading it."""
    try:
        return os.isatty(0) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


async def ask(question: Question) -> Answer:
    import termios

    review = question.kind == "review"
    choices = "[y]es, [n]o to undo it, or say what to change" if review else "[y]es or [n]o"
    text = (
        f"\n{question.subject}\n{question.diff}\n{question.reason}\nApprove this {question.kind}? {choices}: "
    )
    termios.tcflush(0, termios.TCIFLUSH)  # what was typed earlier is no answer
    with open(os.ttyname(0), "w", errors="replace") as screen:  # stderr may go to a file
        screen.write(printable(text))
    line = await _read_line()
    if line.lower() in ("y", "yes"):
        return Answer(True)
    if line.lower() in ("n", "no"):
        return Answer(False, "" if review else "The user said no.")
    return Answer(False, line or NOBODY)  # a slip of the Enter key pauses, and undoes nothing


async def _read_line() -> str:
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, typed.set)
    try:
        await typed.wait()
        return decode(os.read(0, 1 << 16)).strip()
    except OSError:
        return ""
    finally:
        loop.remove_reader(0)
