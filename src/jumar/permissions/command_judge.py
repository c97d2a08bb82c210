"""Decides whether a Bash call may run."""

import os
from pathlib import Path

from msgspec.structs import replace

from jumar.core.types.messages import ToolCall
from jumar.permissions.auto_allow import ScriptApproval
from jumar.permissions.command_rules import is_excluded, possible_rule, restricting_rule
from jumar.permissions.decision import BYPASSED, GateOptions, PermissionDecision, sandbox_gap
from jumar.permissions.destructive_commands import DataLossRisk, find_risk, may_destroy
from jumar.permissions.file_judge import FileJudge
from jumar.permissions.git.sandbox_conflicts import hidden_file_conflict, may_conflict, readonly_conflict
from jumar.permissions.rules import is_true
from jumar.permissions.shell.programs import is_install, may_only_read
from jumar.permissions.shell.words import ShellScript
from jumar.permissions.specifiers import TextPattern
from jumar.util.errors import AccessDenied
from jumar.util.text import join_truncated, shorten

_IN_SANDBOX = PermissionDecision("allow", "It runs in the sandbox.")
_OUTSIDE = "It would run outside the sandbox, with all your rights."
_EXCLUDED = f"It is an excluded command. {_OUTSIDE}"


class CommandJudge:
    """Applies the rules, the mode and the checks for destructive commands to a script."""

    def __init__(self, files: FileJudge, options: GateOptions) -> None:
        self._files, self._rules, self._paths = files, files.rules, files.paths
        self._options, self._mode = options, options.mode
        self._workspace = files.paths.workspace
        names = filter(None, (name.strip() for name in options.excluded_commands))
        self._excluded = [TextPattern(name if "*" in name else f"{name} *") for name in names]

    def is_install(self, source: str) -> bool:
        return is_install(self._parse(source))

    def is_read_only(self, source: str, cwd: Path | None) -> bool:
        return self._approval(self._parse(source, cwd), hides_secrets=True).read_only

    def cannot_write(self, source: str, cwd: Path | None) -> bool:
        # Any program in a VM can be replaced.
        if self._workspace.sandbox == "e2b" or not may_only_read(source):
            return False
        script = self._parse(source, cwd)
        if not self._approval(script, hides_secrets=True).read_only:
            return False
        programs = {part.texts[0] for command in script.commands for part in command.walk() if part.words}
        # git runs what the configuration of a nested repository names.
        return "git" not in programs and not any(map(self._is_replaceable, programs))

    def _is_replaceable(self, program: str) -> bool:
        """Whether the agent may write where the program is found, as in a virtualenv on PATH."""
        if "/" in program:
            return True
        found = self._workspace.which(program)
        if found is None:
            return False  # built into the shell
        try:
            self._workspace.check_write(self._workspace.resolve(os.path.dirname(found)) / program)
        except AccessDenied:
            return False
        return True

    async def decide(self, call: ToolCall, cwd: Path | None = None) -> PermissionDecision:
        """Decide a Bash call. `cwd` is the working directory of its shell, if that has changed."""
        source = str(call.arguments["command"])
        escapes = is_true(call.arguments.get("dangerouslyDisableSandbox"))
        if rule := self._rules.for_call("deny", call.name, call.arguments):
            return PermissionDecision("deny", f"The {rule} applies.")
        if escapes and not self._options.allow_unconfined:
            return PermissionDecision("deny", "The settings do not let commands run outside the sandbox.")
        gap = sandbox_gap(self._workspace)
        auto_allowed = self._mode == "bypassPermissions" or (self._options.trusts_sandbox and not gap)
        guarded = self._rules.restricts_commands or self._rules.restricts_paths("Read", "Edit")
        risky = guarded or self._excluded or may_destroy(source) or may_conflict(source)
        script = self._parse(source, cwd) if risky or not auto_allowed else ShellScript()
        if denial := restricting_rule(self._rules, "deny", script, self._paths):
            return PermissionDecision("deny", denial)

        excluded = not script.uncertainty and bool(script.commands)
        excluded = excluded and all(is_excluded(self._excluded, command) for command in script.commands)
        unconfined = escapes or excluded
        confined = not unconfined and self._workspace.sandbox != "none"
        if self._mode == "plan" and unconfined:
            return PermissionDecision("deny", "No command may run outside the sandbox in plan mode.")
        if self._mode == "plan" and not confined and not self._approval(script, False).read_only:
            reason = "In plan mode with no sandbox, only commands known to be read-only run."
            return PermissionDecision("deny", reason)
        conflict = "" if unconfined else await readonly_conflict(script, self._paths, confined=confined)
        if conflict and self._mode == "plan":
            return PermissionDecision("deny", "Nothing may be changed in plan mode.")
        if not conflict and confined and self._rules.restricts_paths("Read"):
            conflict = await hidden_file_conflict(script, self._paths)
        if conflict:
            return PermissionDecision("deny", conflict)
        risk = await find_risk(script, self._paths, self._options, confined=confined)
        if self._mode == "plan" and risk.reason:
            return PermissionDecision("deny", f"Nothing may be changed in plan mode. {risk.reason}")

        if concerns := self._concerns(call, script, risk, escapes):
            concerns.append(_OUTSIDE if unconfined else gap)
            decision = PermissionDecision("ask", " ".join(filter(None, concerns)))
        elif self._mode == "bypassPermissions":
            decision = BYPASSED
        elif auto_allowed and not unconfined:
            decision = _IN_SANDBOX
        else:
            decision = self._by_rule(call, script, _EXCLUDED if excluded else gap)
            decision = replace(decision, lacks_rule=decision.outcome == "ask")
        return replace(decision, subject=source, unconfined=unconfined, at_risk=risk.files)

    def _concerns(self, call: ToolCall, script: ShellScript, risk: DataLossRisk, escapes: bool) -> list[str]:
        """Return the reasons to ask that no allow rule can override."""
        concerns = ["The model asks to leave the sandbox."] if escapes else []
        if rule := self._rules.for_call("ask", call.name, call.arguments):
            concerns.append(f"The {rule} applies.")
        elif matched := restricting_rule(self._rules, "ask", script, self._paths):
            concerns.append(matched)
        elif script.uncertainty and self._rules.restricts_commands:
            concerns.append(f"{script.uncertainty}, so the deny and ask rules cannot be checked.")
        elif rule := possible_rule(self._rules, script):
            concerns.append(f"Its arguments are known only when it runs, and may match the {rule}.")
        if risk.reason and self._mode != "bypassPermissions":
            concerns.append(risk.reason)
        return concerns

    def _by_rule(self, call: ToolCall, script: ShellScript, gap: str) -> PermissionDecision:
        """Decide by allow rules. `gap` says why the sandbox is not enough; if empty, the mode asks."""
        if script.uncertainty:
            return PermissionDecision("ask", f"{gap} {script.uncertainty}, so no rule can allow it.".strip())
        whole = str(call.arguments["command"]).strip()
        allowing = self._rules.commands("allow")
        spelled_out = (rule for rule, pattern in allowing if pattern.exact and pattern.source == whole)
        if rule := self._rules.for_call("allow", call.name, call.arguments) or next(spelled_out, None):
            return PermissionDecision("allow", f"The {rule} applies.")
        approval = self._approval(script, hides_secrets=not gap)
        # Where a sandbox is in use but has a gap, being read-only is not enough.
        needs_rule = bool(gap) and self._workspace.sandbox != "none"
        if approval.complete and approval.used:
            used = " and the ".join(dict.fromkeys(map(str, approval.used)))
            return PermissionDecision("allow", f"The {used} applies.")
        if approval.read_only and not needs_rule:
            return PermissionDecision("allow", "It is known to be read-only.")
        if approval.complete and not gap:
            return PermissionDecision("allow", "It only changes files that may be edited.")
        missing = approval.missing or [command for command in script.cores() if command.words]
        if approval.blocked:
            reason = "It redirects to or from a file that needs approval."
        else:
            names = [f"`{shorten(' '.join([*part.assignments, *part.texts]), 60)}`" for part in missing]
            reason = f"No rule allows {join_truncated(names) or 'it'}."
        return PermissionDecision("ask", f"{gap} {reason}".strip(), rules=approval.rules_to_save(missing))

    def _approval(self, script: ShellScript, hides_secrets: bool) -> ScriptApproval:
        may_edit = hides_secrets and self._mode == "acceptEdits"
        return ScriptApproval(script, self._files, hides_secrets=hides_secrets, may_edit=may_edit)

    def _parse(self, source: str, cwd: Path | None = None) -> ShellScript:
        # tree-sitter is slow to import, and most sandboxed commands never need it.
        from jumar.permissions.shell.script import parse_script

        return parse_script(source, cwd or self._options.shell_cwd(), self._paths)
