"""The changes of rules and mode that come with a client's approval."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from jumar.core.types.progress import WarningMessage
from jumar.core.types.rules import Behaviour, RuleEntry
from jumar.session.controls import Controls
from jumar.util.errors import UsageError

_SOURCE = "the client's permission updates"
_LASTING = ("localSettings", "projectSettings", "userSettings")


class _Rule(Struct, rename="camel"):
    tool_name: str
    rule_content: str | None = None

    def __str__(self) -> str:
        return f"{self.tool_name}({self.rule_content})" if self.rule_content else self.tool_name


class Update(Struct):
    type: Literal["addRules", "replaceRules", "removeRules", "setMode", "addDirectories", "removeDirectories"]
    rules: list[_Rule] = []
    behavior: Behaviour | None = None
    mode: str = ""
    destination: str = "session"


class Grants:
    """They outlast a reopening of the main agent, whose rules come from the settings alone."""

    def __init__(self, controls: Controls) -> None:
        self._controls = controls
        self._rules: list[tuple[Behaviour, str]] = []

    async def apply(self, updates: Sequence[Update]) -> None:
        """Raises `UsageError` for one that cannot be applied, unless going without it is the stricter."""
        for update in updates:
            if update.type == "setMode":
                await self._controls.session.set_mode(update.mode)
            elif update.type == "addDirectories":
                self._warn("addDirectories is ignored: the sandbox is built at the start. Use --add-dir.")
            elif update.type == "removeDirectories":
                raise UsageError("removeDirectories is not supported: the sandbox is built at the start.")
            else:
                self._change_rules(update)

    def reinstate(self) -> None:
        assert self._controls.main
        site = self._controls.main.site
        site.confinement.rules.withdraw(_SOURCE)
        for behaviour, text in self._rules:
            site.confinement.rules.add(RuleEntry(behaviour, text, _SOURCE, site.root))

    def _change_rules(self, update: Update) -> None:
        main, behaviour, texts = self._controls.main, update.behavior, list(map(str, update.rules))
        assert main
        if behaviour is None:
            raise UsageError(f"{update.type} needs a behavior: allow, ask or deny.")
        if update.type != "addRules" and update.destination != "session":
            raise UsageError(f"{update.type} works only on the rules that it gave for the session.")
        adds = update.type != "removeRules"
        if adds and behaviour == "allow" and main.parts.settings.managed_rules_only:
            self._warn("The client's allow rules are ignored, since managed settings forbid others.")
            return
        before, given = self._rules, [(behaviour, text) for text in texts]
        kept = [rule for rule in before if update.type != "replaceRules" or rule[0] != behaviour]
        self._rules = [rule for rule in kept if rule not in given] + given * adds
        try:
            self.reinstate()
        except UsageError:
            self._rules = before
            self.reinstate()
            raise
        if update.destination in _LASTING and behaviour == "allow":
            main.site.gate_options.remember(texts)
        elif update.destination in _LASTING:
            self._warn(
                f"The {behaviour} rules {', '.join(texts)} hold until this process ends, and no longer."
            )

    def _warn(self, text: str) -> None:
        assert self._controls.main
        self._controls.main.log.show(WarningMessage(text))
