"""Works out which parts of a script may run without approval where the sandbox alone is not enough."""

from pathlib import Path

from jumar.core.types.messages import ToolCall
from jumar.permissions.command_rules import matches_allow_pattern
from jumar.permissions.file_judge import FileJudge
from jumar.permissions.rules import PermissionRule, PermissionRules
from jumar.permissions.saved_rules import always_rule
from jumar.permissions.shell import programs
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.shell.words import ShellCommand, ShellScript, ShellWord

_AS_AN_EDIT = ToolCall("", "Edit", {})


class ScriptApproval:
    """Sorts a script's commands into those that are allowed and those that still need a rule.

    `hides_secrets` means that the sandbox keeps hidden files from it. With `may_edit`, it may use mkdir, mv
    and the like on files that may be edited.
    """

    def __init__(
        self,
        script: ShellScript,
        rules: PermissionRules,
        paths: PathResolver,
        files: FileJudge,
        *,
        hides_secrets: bool,
        may_edit: bool,
    ) -> None:
        self._rules, self._paths, self._files = rules, paths, files
        self._may_edit = may_edit
        self._may_search = hides_secrets or not (rules.restricts_paths("Read") or paths.workspace.exposed)
        self.used: list[PermissionRule] = []
        self.missing: list[ShellCommand] = []
        self.writes = any(redirection.writes for redirection in script.redirections)
        self.blocked = bool(script.uncertainty) or not all(
            (self._may_write if redirection.writes else self._may_read)(redirection.target, redirection.cwd)
            for redirection in script.redirections
        )
        """No command rule can allow it: it cannot be parsed, or it redirects to a guarded file."""
        self.read_only = not self.blocked and not self.writes and all(map(self._reads, script.commands))
        for command in script.commands:
            self._check(command)

    @property
    def complete(self) -> bool:
        return not self.blocked and not self.missing

    def rules_to_save(self, commands: list[ShellCommand]) -> tuple[str, ...]:
        """Return the rules that "always" would save, or none unless together they would allow the script."""
        found = [always_rule(command) for command in commands]
        return () if self.blocked or None in found else tuple(dict.fromkeys(filter(None, found)))

    def _check(self, command: ShellCommand) -> None:
        allowing = (
            rule for rule, pattern in self._rules.commands("allow") if matches_allow_pattern(pattern, command)
        )
        if rule := next(allowing, None):
            self.used.append(rule)
        elif self._is_plain_wrapper(command):
            for inner in command.inner:
                self._check(inner)
        elif not self._reads(command) and not self._is_edit(command):
            self.missing.append(command)

    def _is_plain_wrapper(self, command: ShellCommand) -> bool:
        """Whether it only runs its inner commands. A wrapper's variables pass to those; a shell's do not."""
        return command.transparent and all(
            (inner.cwd == command.cwd or self._paths.inside(self._paths.real(inner.cwd)))
            and (programs.harmless_variables(command) or set(command.assignments) <= set(inner.assignments))
            for inner in command.inner
        )

    def _reads(self, command: ShellCommand) -> bool:
        if self._is_plain_wrapper(command):
            return all(map(self._reads, command.inner))
        return (
            programs.is_read_only(command)
            and (self._may_search or not programs.searches_dirs(command))
            and (command.program == "cd" or self._paths.inside(self._paths.real(command.cwd)))
            and all(self._may_read(word, command.cwd) for word in programs.path_arguments(command))
        )

    def _is_edit(self, command: ShellCommand) -> bool:
        return (
            self._may_edit
            and not command.assignments
            and command.texts[0] in programs.FILE_COMMANDS
            and all(self._may_write(word, command.cwd) for word in programs.path_arguments(command))
        )

    def _may_read(self, word: ShellWord, cwd: Path) -> bool:
        targets = map(self._paths.real, self._paths.expand(word, cwd))
        return not word.unknown and all(
            self._paths.inside(path) and self._paths.workspace.can_read(path) for path in targets
        )

    def _may_write(self, word: ShellWord, cwd: Path) -> bool:
        return (
            not word.dynamic
            and not word.unknown
            and all(
                self._files.edit(path, _AS_AN_EDIT).outcome == "allow"
                for path in self._paths.expand(word, cwd)
            )
        )
