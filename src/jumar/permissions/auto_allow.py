"""Which parts of a script may run unasked where the sandbox alone is not enough."""

from pathlib import Path

from jumar.core.types.messages import ToolCall
from jumar.permissions.command_rules import is_named
from jumar.permissions.files import FileJudge
from jumar.permissions.rules import Rule, Rules
from jumar.permissions.saved_rules import always_rule
from jumar.permissions.shell import programs
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.shell.words import Command, Script, Word

_AS_AN_EDIT = ToolCall("", "Edit", {})


class Allowance:
    """`shielded`: the sandbox keeps hidden files from it. `edits`: it may use mkdir, mv and the like."""

    def __init__(
        self,
        script: Script,
        rules: Rules,
        places: PathResolver,
        files: FileJudge,
        *,
        shielded: bool,
        edits: bool,
    ) -> None:
        self._rules, self._places, self._files, self._edits = rules, places, files, edits
        self._may_search = shielded or not (rules.guard_paths("Read") or places.workspace.exposed)
        self.used: list[Rule] = []
        self.missing: list[Command] = []
        self.writes = any(redirection.writes for redirection in script.redirections)
        self.blocked = bool(script.doubt) or not all(
            (self._may_write if redirection.writes else self._may_read)(redirection.target, redirection.cwd)
            for redirection in script.redirections
        )
        """No rule for a command would be enough."""
        self.read_only = not self.blocked and not self.writes and all(map(self._reads, script.commands))
        for command in script.commands:
            self._cover(command)

    @property
    def complete(self) -> bool:
        return not self.blocked and not self.missing

    def always(self, commands: list[Command]) -> tuple[str, ...]:
        """None at all unless, together, they would let the script through next time."""
        found = [always_rule(command) for command in commands]
        return () if self.blocked or None in found else tuple(dict.fromkeys(filter(None, found)))

    def _cover(self, command: Command) -> None:
        allowing = (rule for rule, pattern in self._rules.commands("allow") if is_named(pattern, command))
        if rule := next(allowing, None):
            self.used.append(rule)
        elif self._peels(command):
            for inner in command.inner:
                self._cover(inner)
        elif not self._reads(command) and not self._is_edit(command):
            self.missing.append(command)

    def _peels(self, command: Command) -> bool:
        """A wrapper's variables go with the command that it wraps, but a shell's do not."""
        return command.transparent and all(
            (inner.cwd == command.cwd or self._places.inside(self._places.real(inner.cwd)))
            and (programs.harmless_variables(command) or set(command.assignments) <= set(inner.assignments))
            for inner in command.inner
        )

    def _reads(self, command: Command) -> bool:
        if self._peels(command):
            return all(map(self._reads, command.inner))
        return (
            programs.is_read_only(command)
            and (self._may_search or not programs.searches_folders(command))
            and (command.program == "cd" or self._places.inside(self._places.real(command.cwd)))
            and all(self._may_read(word, command.cwd) for word in programs.visited(command))
        )

    def _is_edit(self, command: Command) -> bool:
        return (
            self._edits
            and not command.assignments
            and command.texts[0] in programs.FILE_COMMANDS
            and all(self._may_write(word, command.cwd) for word in programs.visited(command))
        )

    def _may_read(self, word: Word, cwd: Path) -> bool:
        paths = map(self._places.real, self._places.expand(word, cwd))
        return not word.unknown and all(
            self._places.inside(path) and self._places.workspace.can_read(path) for path in paths
        )

    def _may_write(self, word: Word, cwd: Path) -> bool:
        return (
            not word.dynamic
            and not word.unknown
            and all(
                self._files.edit(path, _AS_AN_EDIT).outcome == "allow"
                for path in self._places.expand(word, cwd)
            )
        )
