"""Asks the user questions on a plain terminal."""

import os
from argparse import Namespace

from jumar.core.protocols.approval import NO_ANSWER, Answer, Question
from jumar.core.protocols.snapshots import FileChange
from jumar.frontends.shared.console import Console
from jumar.frontends.shared.questions import refusal_answer
from jumar.frontends.shared.result import print_diff
from jumar.frontends.shared.stdin import read_answer


class TerminalApprover:
    """An approver that honours `--yes`, asks on the terminal if there is one, and otherwise denies."""

    def __init__(self, console: Console, arguments: Namespace) -> None:
        self._console = console
        self._arguments = arguments

    async def __call__(self, question: Question) -> Answer:
        arguments = self._arguments
        at_terminal = os.isatty(0)
        demo = arguments.command == "demo"
        at_startup = question.kind in ("check", "download")
        if (arguments.yes and at_startup) or (demo and question.kind == "download"):
            return Answer(True)
        asks_in_print_mode = at_startup or question.kind in ("plan", "review")
        if not (at_terminal or demo) or (arguments.print and not asks_in_print_mode):
            return NO_ANSWER
        return await self._ask(question, at_terminal=at_terminal)

    async def _ask(self, question: Question, *, at_terminal: bool) -> Answer:
        self._console.line(f"{question.title} {question.reason}", "yellow")
        self._console.line("    " + question.subject.replace("\n", "\n    "), "bold")
        always = f"[a]lways allow {', '.join(question.rules)}, " if question.rules else ""
        print_diff([FileChange("", "modified", question.diff)], self._console)
        review = "[y]es, [n]o to undo it, or say what to change: " if question.kind == "review" else ""
        self._console.write(review or f"[y]es, {always}or [n]o with an optional message: ")
        if (line := await read_answer()) is None:
            return NO_ANSWER
        if at_terminal:
            self._console.user_ended_line()
        word, _, rest = line.strip().partition(" ")
        if word.lower() in ("y", "yes") and not rest:
            return Answer(True)
        if word.lower() in ("a", "always") and not rest and question.rules:
            return Answer(True, always=True)
        message = rest if word.lower().rstrip(",.:") in ("n", "no") else line.strip()
        if review and not line.strip():  # an accidental Enter must not undo the work
            return NO_ANSWER
        return refusal_answer(question, message)
