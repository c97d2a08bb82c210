"""Decides whether a file tool may read or change a path."""

import os
from pathlib import Path

from jumar.core.types.messages import ToolCall
from jumar.core.types.rules import Behaviour
from jumar.permissions.decision import BYPASSED, GateOptions, PermissionDecision
from jumar.permissions.rules import PermissionRule, PermissionRules
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.specifiers import path_specifier
from jumar.util.errors import AccessDenied


class FileJudge:
    """Applies the `Read(...)` and `Edit(...)` rules and the mode to a path."""

    def __init__(self, rules: PermissionRules, paths: PathResolver, options: GateOptions) -> None:
        self.rules, self.paths, self._mode = rules, paths, options.mode
        self._workspace = paths.workspace
        # Asking about a read protects nothing where a command could do it without asking.
        trusted = options.trusts_sandbox and self._workspace.sandbox != "none"
        self._reads_anywhere = trusted or self._mode in ("sandboxed", "bypassPermissions")

    def decide(self, call: ToolCall) -> PermissionDecision:
        path = self.path_of(call)
        return self.edit(path, call) if self.rules.traits(call.name).kind == "edit" else self.read(path, call)

    def path_of(self, call: ToolCall) -> Path:
        traits = self.rules.traits(call.name)
        given = str(call.arguments.get(traits.path) or ".")
        if traits.glob:  # the pattern may lead out of the directory
            pattern = str(call.arguments.get(traits.glob, "")).strip()
            given = pattern if pattern.startswith("~/") else os.path.join(given, pattern)
            while any(mark in given for mark in "*?[{") and given != call.arguments.get(traits.path):
                given = os.path.dirname(given)
        if given == "~" or given.startswith("~/"):
            given = self._workspace.environment.get("HOME", "~") + given[1:]
        return self._workspace.root / given

    def read(self, path: Path, call: ToolCall) -> PermissionDecision:
        spellings = self.paths.spellings(path)
        real = spellings[-1]
        if rule := self._rule("deny", "Read", spellings, call):
            return PermissionDecision("deny", f"{self.paths.display(path)} may not be read, by the {rule}.")
        if not self._workspace.can_read(real):
            return PermissionDecision("deny", f"{real} is hidden from this session.")
        if rule := self._rule("ask", "Read", spellings, call):
            return PermissionDecision("ask", f"The {rule} applies.", str(real))
        if rule := self._rule("allow", "Read", spellings, call):
            return PermissionDecision("allow", f"The {rule} applies.")
        if self._reads_anywhere or self.paths.inside(real):
            return PermissionDecision("allow", "It only reads.")
        reason = f"{call.name} would read outside the working directories."
        return PermissionDecision("ask", reason, str(real), self._always("Read", spellings), lacks_rule=True)

    def edit(self, path: Path, call: ToolCall) -> PermissionDecision:
        spellings = self.paths.spellings(path)
        real = spellings[-1]
        shown = self.paths.display(path)
        unreadable = self.rules.for_path("deny", "Read", self.paths.project_paths(spellings))
        if denial := self._rule("deny", "Edit", spellings, call) or unreadable:
            return PermissionDecision("deny", f"{shown} may not be changed, by the {denial}.")
        if self._mode == "plan":
            return PermissionDecision("deny", "Nothing may be changed in plan mode.")
        try:
            self._workspace.check_write(real)
        except AccessDenied as error:
            return PermissionDecision("deny", str(error))
        if rule := self._rule("ask", "Edit", spellings, call):
            if rule.paths and self.paths.is_copy:  # the merge would leave it out, whatever the answer
                reason = f"The {rule} applies, so leave {shown} to the agent that called you."
                return PermissionDecision("deny", reason)
            return PermissionDecision("ask", f"The {rule} applies.", str(real))
        if self._mode == "bypassPermissions":
            return BYPASSED
        if any(map(self.paths.sensitive, spellings)):
            reason = f"{shown} is part of git's or an agent's own configuration."
            return PermissionDecision("ask", reason, str(real))
        if rule := self._rule("allow", "Edit", spellings, call):
            return PermissionDecision("allow", f"The {rule} applies.")
        if not self.paths.inside(real):
            reason = f"{call.name} would change a file outside the working directories."
        elif self._mode in ("sandboxed", "acceptEdits"):
            return PermissionDecision("allow", "It is an edit within the working directories.")
        else:
            reason = f"{call.name} would change this file, and no rule allows it."
        return PermissionDecision("ask", reason, str(real), self._always("Edit", spellings), lacks_rule=True)

    def _rule(
        self, behaviour: Behaviour, family: str, spellings: tuple[Path, ...], call: ToolCall
    ) -> PermissionRule | None:
        rule = self.rules.for_call(behaviour, call.name, call.arguments)
        return rule or self.rules.for_path(behaviour, family, self.paths.project_paths(spellings))

    def _always(self, family: str, spellings: tuple[Path, ...]) -> tuple[str, ...]:
        return tuple(f"{family}({path_specifier(path, self._workspace.root)})" for path in spellings)
