"""Applies the changes of rules and mode that come with a client's approval."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from jumar.core.types.rules import Behaviour
from jumar.session.controls import SessionControls
from jumar.util.errors import UsageError

_SOURCE = "the client's permission updates"
_SETTINGS_FILES = ("localSettings", "projectSettings", "userSettings")


class _ClientRule(Struct, rename="camel"):
    tool_name: str
    rule_content: str | None = None

    def __str__(self) -> str:
        return f"{self.tool_name}({self.rule_content})" if self.rule_content else self.tool_name


class PermissionUpdate(Struct):
    """One change that a client asks for, in the SDK's format."""

    type: Literal["addRules", "replaceRules", "removeRules", "setMode", "addDirectories", "removeDirectories"]
    rules: list[_ClientRule] = []
    behavior: Behaviour | None = None
    mode: str = ""
    destination: str = "session"


class PermissionUpdater:
    """Applies a client's updates, and remembers its rules, since a reopened session loses them."""

    def __init__(self, controls: SessionControls) -> None:
        self._controls = controls
        self._rules: list[tuple[Behaviour, str]] = []

    async def apply(self, updates: Sequence[PermissionUpdate]) -> None:
        """Raises `UsageError` for an update that cannot be applied, unless ignoring it is stricter."""
        for update in updates:
            if update.type == "setMode":
                await self._controls.session.set_mode(update.mode)
            elif update.type == "addDirectories":
                self._controls.warn(
                    "addDirectories is ignored: the sandbox is built at the start. Use --add-dir."
                )
            elif update.type == "removeDirectories":
                raise UsageError("removeDirectories is not supported: the sandbox is built at the start.")
            else:
                await self._change_rules(update)

    def reapply(self) -> None:
        self._controls.permissions.replace_rules(_SOURCE, self._rules)

    async def _change_rules(self, update: PermissionUpdate) -> None:
        behaviour = update.behavior
        texts = [str(rule) for rule in update.rules]
        if behaviour is None:
            raise UsageError(f"{update.type} needs a behavior: allow, ask or deny.")
        if update.type != "addRules" and update.destination != "session":
            raise UsageError(f"{update.type} works only on the rules that it gave for the session.")
        adds = update.type != "removeRules"
        if adds and behaviour == "allow" and (await self._controls.info()).managed_rules_only:
            self._controls.warn("The client's allow rules are ignored, since managed settings forbid others.")
            return
        before = self._rules
        given = [(behaviour, text) for text in texts]
        kept = [rule for rule in before if update.type != "replaceRules" or rule[0] != behaviour]
        self._rules = [rule for rule in kept if rule not in given]
        if adds:
            self._rules += given
        try:
            self.reapply()
        except UsageError:
            self._rules = before
            self.reapply()
            raise
        if update.destination in _SETTINGS_FILES and behaviour == "allow":
            self._controls.permissions.save_allow_rules(texts)
        elif update.destination in _SETTINGS_FILES:
            self._controls.warn(
                f"The {behaviour} rules {', '.join(texts)} last only until this process ends."
            )
