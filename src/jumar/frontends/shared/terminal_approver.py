"""Asks the user questions on a plain terminal."""

import os
from argparse import Namespace

from jumar.core.protocols.approval import NO_ANSWER, Answer, Question
from jumar.frontends.shared.console import Console
from jumar.frontends.shared.result import print_whole_diff
from jumar.frontends.shared.stdin import read_answer
from jumar.frontends.shared.wording import refusal_answer


async def approve_on_terminal(console: Console, arguments: Namespace, question: Question) -> Answer:
    """Honours `--yes`, asks on the terminal if there is one, and otherwise denies."""
    demo = arguments.command == "demo"
    at_startup = question.kind in ("check", "download")
    if (arguments.yes and at_startup) or (demo and question.kind == "download"):
        return Answer(True)
    asks_in_print_mode = at_startup or question.kind in ("plan", "review")
    if not (os.isatty(0) or demo) or (arguments.print and not asks_in_print_mode):
        return NO_ANSWER

    console.line(f"{question.title} {question.reason}", "yellow")
    console.line("    " + question.subject.replace("\n", "\n    "), "bold")
    print_whole_diff(question.diff, console)
    always = f"[a]lways allow {', '.join(question.rules)}, " if question.rules else ""
    review = "[y]es, [n]o to undo it, or say what to change: " if question.kind == "review" else ""
    console.write(review or f"[y]es, {always}or [n]o with an optional message: ")
    if (line := await read_answer()) is None:
        return NO_ANSWER
    if os.isatty(0):
        console.user_ended_line()
    word, _, rest = line.strip().partition(" ")
    if word.lower() in ("y", "yes") and not rest:
        return Answer(True)
    if word.lower() in ("a", "always") and not rest and question.rules:
        return Answer(True, always=True)
    if review and not line.strip():  # an accidental Enter must not undo the work
        return NO_ANSWER
    return refusal_answer(question, rest if word.lower().rstrip(",.:") in ("n", "no") else line.strip())
