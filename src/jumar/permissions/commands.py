"""Deciding a Bash call."""

from pathlib import Path

from msgspec.structs import replace

from jumar.core.types.messages import ToolCall
from jumar.permissions.auto_allow import Allowance
from jumar.permissions.command_rules import guarding_rule, is_excluded, possible_rule
from jumar.permissions.decision import BYPASSED, Decision, GateOptions, sandbox_gap, trusts_sandbox
from jumar.permissions.destructive_commands import Risk, find_risk, may_destroy
from jumar.permissions.files import FileJudge
from jumar.permissions.git.hidden_files import takes_hidden_files
from jumar.permissions.git.readonly_conflicts import half_way, may_stop_half_way
from jumar.permissions.rules import Rules, is_true
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.shell.programs import is_install
from jumar.permissions.shell.words import Script
from jumar.permissions.specifiers import TextPattern
from jumar.util.text import join_truncated, shorten

_IN_SANDBOX = Decision("allow", "It runs in the sandbox.")
_OUTSIDE = "It would run outside the sandbox, with all your rights."


class CommandJudge:
    def __init__(self, rules: Rules, places: PathResolver, files: FileJudge, options: GateOptions) -> None:
        self._rules, self._places, self._files, self._options = rules, places, files, options
        self._workspace = places.workspace
        self._mode = options.mode
        names = filter(None, (name.strip() for name in options.excluded_commands))
        self._excluded = [TextPattern(name if "*" in name else f"{name} *") for name in names]

    def is_install(self, source: str) -> bool:
        return is_install(self._parse(source))

    def is_read_only(self, source: str, cwd: Path | None) -> bool:
        return self._allowance(self._parse(source, cwd), shielded=True).read_only

    async def decide(self, call: ToolCall, cwd: Path | None = None) -> Decision:
        """`cwd` is the folder of the shell that would run it, if that is not the session's own."""
        source = str(call.arguments["command"])
        escapes = is_true(call.arguments.get("dangerouslyDisableSandbox"))
        if rule := self._rules.for_call("deny", call.name, call.arguments):
            return Decision("deny", f"The {rule} applies.")
        if escapes and not self._options.allow_unconfined:
            return Decision("deny", "The settings do not let commands run outside the sandbox.")
        gap = sandbox_gap(self._workspace)
        unasked = self._mode == "bypassPermissions" or (trusts_sandbox(self._options) and not gap)
        guarded = self._rules.guard_commands or self._rules.guard_paths("Read", "Edit")
        matters = not unasked or guarded or self._excluded or may_destroy(source) or may_stop_half_way(source)
        script = self._parse(source, cwd) if matters else Script()
        if denial := guarding_rule(self._rules, "deny", script, self._places):
            return Decision("deny", denial)

        excluded = not script.doubt and bool(script.commands)
        excluded = excluded and all(is_excluded(self._excluded, command) for command in script.commands)
        unconfined = escapes or excluded
        confined = not unconfined and self._workspace.sandbox != "none"
        if self._mode == "plan" and unconfined:
            return Decision("deny", "No command may run outside the sandbox in plan mode.")
        if self._mode == "plan" and not confined and not self._allowance(script, False).read_only:
            return Decision("deny", "In plan mode with no sandbox, only commands known to be read-only run.")
        if not unconfined and (stop := await half_way(script, self._places, confined=confined)):
            plans = self._mode == "plan"
            return Decision("deny", "Nothing may be changed in plan mode." if plans else stop)
        hides = confined and self._rules.guard_paths("Read")
        if hides and (stop := await takes_hidden_files(script, self._places)):
            return Decision("deny", stop)
        risk = await find_risk(script, self._places, self._options.is_agents_own, confined=confined)
        if self._mode == "plan" and risk.reason:
            return Decision("deny", f"Nothing may be changed in plan mode. {risk.reason}")

        if concerns := self._concerns(call, script, risk, escapes):
            decision = Decision("ask", " ".join(filter(None, [*concerns, _OUTSIDE if unconfined else gap])))
        elif self._mode == "bypassPermissions":
            decision = BYPASSED
        elif unasked and not unconfined:
            decision = _IN_SANDBOX
        else:
            decision = self._by_rule(
                call, script, f"It is an excluded command. {_OUTSIDE}" if excluded else gap
            )
            decision = replace(decision, lacks_rule=decision.outcome == "ask")
        return replace(decision, subject=source, unconfined=unconfined, at_risk=risk.files)

    def _concerns(self, call: ToolCall, script: Script, risk: Risk, escapes: bool) -> list[str]:
        """The reasons to ask that no allow rule outweighs."""
        concerns = ["The model asks to leave the sandbox."] if escapes else []
        if rule := self._rules.for_call("ask", call.name, call.arguments):
            concerns.append(f"The {rule} applies.")
        elif met := guarding_rule(self._rules, "ask", script, self._places):
            concerns.append(met)
        elif script.doubt and self._rules.guard_commands:
            concerns.append(f"{script.doubt}, so the deny and ask rules cannot be checked.")
        elif rule := possible_rule(self._rules, script):
            concerns.append(f"Its arguments are known only when it runs, and may meet the {rule}.")
        if risk.reason and self._mode != "bypassPermissions":
            concerns.append(risk.reason)
        return concerns

    def _by_rule(self, call: ToolCall, script: Script, gap: str) -> Decision:
        """`gap` says why the sandbox does not hold it. Without one, it is the mode that would ask."""
        if script.doubt:
            return Decision("ask", f"{gap} {script.doubt}, so no rule can allow it.".strip())
        whole = str(call.arguments["command"]).strip()
        allowing = self._rules.commands("allow")
        spelled_out = (rule for rule, pattern in allowing if pattern.exact and pattern.source == whole)
        if rule := self._rules.for_call("allow", call.name, call.arguments) or next(spelled_out, None):
            return Decision("allow", f"The {rule} applies.")
        allowance = self._allowance(script, shielded=not gap)
        # Where a sandbox is wanted and does not hold, being read-only is not enough.
        needs_rule = bool(gap) and self._workspace.sandbox != "none"
        if allowance.complete and allowance.used:
            return Decision(
                "allow", f"The {' and the '.join(dict.fromkeys(map(str, allowance.used)))} applies."
            )
        if allowance.read_only and not needs_rule:
            return Decision("allow", "It is known to be read-only.")
        if allowance.complete and not gap:
            return Decision("allow", "It only changes files that may be edited.")
        lacking = allowance.missing or [
            core for part in script.commands for core in part.cores() if core.words
        ]
        if allowance.blocked:
            reason = "It redirects to or from a file that it may not use unasked."
        else:
            names = [f"`{shorten(' '.join([*part.assignments, *part.texts]), 60)}`" for part in lacking]
            reason = f"No rule allows {join_truncated(names) or 'it'}."
        return Decision("ask", f"{gap} {reason}".strip(), rules=allowance.always(lacking))

    def _allowance(self, script: Script, shielded: bool) -> Allowance:
        edits = shielded and self._mode == "acceptEdits"
        return Allowance(script, self._rules, self._places, self._files, shielded=shielded, edits=edits)

    def _parse(self, source: str, cwd: Path | None = None) -> Script:
        from jumar.permissions.shell.script import parse_script

        return parse_script(source, cwd or self._options.shell_cwd(), self._places)
