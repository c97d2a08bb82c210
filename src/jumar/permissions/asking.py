"""One question at a time, and what follows from the answer "always"."""

from collections.abc import Callable, Sequence
from pathlib import Path

from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.progress import Emit, WarningMessage
from jumar.core.types.rules import RuleEntry
from jumar.permissions.approvals import Approvals
from jumar.permissions.rules import Rules
from jumar.util.errors import ToolError, UsageError

DONT_ASK = "It would need approval, and the mode is dontAsk."


class Asker:
    def __init__(
        self, rules: Rules, approvals: Approvals, remember: Callable[[Sequence[str]], None], show: Emit
    ) -> None:
        self._rules, self._approvals, self._remember, self._show = rules, approvals, remember, show
        self.turn = approvals.turn
        """Held around a question. Whoever had to wait for it decides anew: the answer may settle theirs."""

    async def ask(self, question: Question, *, defer: bool = False) -> Answer:
        answer = await self._approvals.ask(question, defer=defer)
        if answer.approved and answer.always and question.rules:
            for text in question.rules:
                self._rules.add(RuleEntry("allow", text, "this session's answers", Path("/")))
            try:
                self._remember(question.rules)
            except (OSError, ToolError, UsageError) as error:
                rules = ", ".join(question.rules)
                self._show(
                    WarningMessage(f"{rules} could not be saved, and holds for this session only: {error}")
                )
        return answer
