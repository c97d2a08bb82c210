"""Turning a skill's name and arguments into the text that the model gets."""

import os
import re
from collections.abc import Awaitable, Callable, Container, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jumar.context.markdown import beginning, references, referred_to, tagged
from jumar.context.model_field import needs_trust
from jumar.context.places import ContextDirectories, Origin
from jumar.context.reading import ContextFileReader, one_line
from jumar.context.skills.discovery import NAME, Skill, discover, skill_folders
from jumar.context.skills.listing import listing
from jumar.core.tokens import text_tokens
from jumar.core.types.progress import Emit
from jumar.util.errors import ToolError, UsageError
from jumar.util.text import join_truncated, replace_surrogates, shorten

if TYPE_CHECKING:
    from jumar.context.skills.arguments import Arguments

RunShell = Callable[[str], Awaitable[str]]
"""A command's output. It raises `ToolError` for a command that is denied."""

_SNIPPET = r"(?m)(?<![^\s(\[*\"'=:])!`([^`\n]+)`|^```![ \t]*\n((?:(?!```).*\n)*)```"
_COMMAND = rf"(?s)[\s\ufeff]*/({NAME})(?:\s+(.*))?"
_LONGEST_ARGUMENTS = 100_000
_MOST_FILES = 100


class Skills:
    """Each body is read at the start and kept, so that what was trusted is what runs."""

    def __init__(self, places: ContextDirectories, show: Emit, offered: Container[str] | None = None) -> None:
        """`offered` limits those that the model may load."""
        self._places, self._show, self._reader = places, show, ContextFileReader(places, show)
        self._by_name = {
            name: skill if offered is None or name in offered else replace(skill, model_invocable=False)
            for name, skill in discover(self._reader).items()
        }
        self.all = sorted(self._by_name.values(), key=lambda skill: skill.name)
        self.folders = skill_folders(places)

    def listing(self) -> str:
        """For the system prompt. Empty if the model can load no skill."""
        usable = [skill for skill in self.all if skill.model_invocable]
        usable.sort(key=lambda skill: skill.origin.scope == "user")  # the project's are the last to go
        return listing(usable, self._places.context_window, self._reader.warn)

    def find(self, name: str) -> Skill | None:
        name = name.strip().removeprefix("/")
        if name in self._by_name:
            return self._by_name[name]
        spelled = name.casefold()
        alike = [skill for skill in self.all if spelled in map(str.casefold, (skill.name, *skill.aliases))]
        return alike[0] if name and len(alike) == 1 else None

    def parse(self, prompt: str) -> tuple[str, str] | None:
        """The name, known or not, and the arguments. None for a prompt that does not start with a command."""
        if "/" not in prompt or not (match := re.fullmatch(_COMMAND, prompt)):
            return None
        if skill := self.find(match[1]):
            return skill.name, (match[2] or "").strip()
        is_path = "." in match[1] or os.path.lexists(f"/{match[1].rstrip(':')}")
        return None if is_path else (match[1], (match[2] or "").strip())

    def allowed_tools(self, name: str) -> tuple[str, ...]:
        """What the skill may do unasked. Its own commands need this before `expand` returns."""
        skill = self.find(name)
        if not skill or not self._trusts(skill):
            return ()
        variables = self._variables(skill, "")
        return tuple(
            re.sub(r"\$\{(\w+)\}", lambda match: variables.get(match[1]) or match[0], rule)
            for rule in skill.allowed_tools
        )

    def model(self, skill: Skill) -> str | None:
        return skill.model if self._trusts(skill) or not needs_trust(skill.model) else None

    async def expand(
        self, name: str, arguments: str, run_shell: RunShell, *, by_model: bool = False, session_id: str = ""
    ) -> str:
        """A fault is a `ToolError` when the model asked, and else a `UsageError`."""
        from jumar.context.skills.arguments import Arguments

        try:
            skill = self.usable(name, by_model)
            if len(arguments) > _LONGEST_ARGUMENTS:
                raise UsageError(f"The arguments are over {_LONGEST_ARGUMENTS:,} characters. Name a file.")
            given = Arguments(
                replace_surrogates(arguments), skill.argument_names, self._variables(skill, session_id)
            )
            trusted = self._trusts(skill)
            # Every command is built before the first one runs, so that a refusal leaves nothing half done.
            commands = [given.in_command(command) if trusted else command for command in snippets(skill)]
        except UsageError as error:
            raise (ToolError(str(error)) if by_model else error) from None

        reader = ContextFileReader(self._places, self._show)  # each use warns afresh
        self._report(skill, commands, reader)
        # One pass: neither arguments nor output are searched for further commands or files.
        prose = re.split(_SNIPPET, skill.body)[::3]
        text = given.in_prose(prose[0])
        for command, after in zip(commands, prose[1:], strict=True):
            output = await _output(command, run_shell, reader) if trusted else f"[Not run: `{command}`]"
            text += output + given.in_prose(after)
        text = self._fitted(skill, text, list(self._files(skill, " ".join(prose), given, reader)), reader)
        if skill.source.name.lower() == "skill.md":
            text = f"This skill's files are in {skill.source.parent}\n\n{text}"
        if given.counts_from_one:
            reader.warn(
                f"{self._places.label(skill.source)} has $1 but no $0. The first argument is $0, and $1 is "
                "the second. Renumber them, or write \\$1 for a plain $1."
            )
        if given.text and (given.counts_from_one or not given.used):
            text += f"\n\nARGUMENTS: {given.text}"
        return str(replace_surrogates(text))

    def usable(self, name: str, by_model: bool) -> Skill:
        # Permission rules name the skill as it is listed, so the model gets no second name for it.
        skill = self._by_name.get(name) if by_model else self.find(name)
        if not skill:
            import difflib

            names = [s.name for s in self.all if (s.model_invocable if by_model else s.user_invocable)]
            near = difflib.get_close_matches(name[:200], names, 3)
            hint = (
                f"Did you mean {' or '.join(near)}?"
                if near
                else f"There are: {join_truncated(names, 20) or 'none'}."
            )
            escape = "" if by_model else " To send this as a prompt, put a word before the slash."
            raise UsageError(f"There is no skill or command {shorten(one_line(name), 80)!r}. {hint}{escape}")
        if by_model and not skill.model_invocable:
            raise UsageError(f"Only the user can start {skill.name}, by typing /{skill.name}.")
        if not by_model and not skill.user_invocable:
            raise UsageError(f"Only the model loads {skill.name}. Ask for it in words.")
        return skill

    def _trusts(self, skill: Skill) -> bool:
        return self._places.trusted or skill.origin.personal

    def _variables(self, skill: Skill, session_id: str) -> dict[str, str]:
        values = {
            "SKILL_DIR": skill.source.parent,
            "PROJECT_DIR": self._places.root,
            "SESSION_ID": session_id,
        }
        return {
            f"{brand}_{key}": str(value) for brand in ("CLAUDE", "JUMAR") for key, value in values.items()
        }

    def _report(self, skill: Skill, commands: list[str], reader: ContextFileReader) -> None:
        label = self._places.label(skill.source)
        if skill.unhonoured:
            reader.warn(f"{label}: jumar does not honour {join_truncated(skill.unhonoured, 10)}.")
        wanted = {
            "commands": commands,
            "allowed-tools": skill.allowed_tools,
            "model": needs_trust(skill.model),
        }
        if not self._trusts(skill) and (held := [name for name, value in wanted.items() if value]):
            reader.warn(
                f"{label} is used without its {' and '.join(held)}, since this folder is not trusted. "
                "Pass --trust to allow them."
            )

    def _files(
        self, skill: Skill, prose: str, given: "Arguments", reader: ContextFileReader
    ) -> Iterator[tuple[Path, str]]:
        seen: set[Path] = set()
        for word in references(prose):
            filled = given.in_prose(word)
            for folder in (self._places.root, skill.source.parent):
                path, exists = referred_to(filled, folder, self._places.home)
                if exists and path not in seen:
                    if len(seen) == _MOST_FILES:
                        reader.warn(f"/{skill.name} names over {_MOST_FILES} files. The rest are left out.")
                        return
                    seen.add(path)
                    # An argument may be the model's, so it gets no more reach than a project has.
                    own = filled == word or Path(os.path.normpath(path)).is_relative_to(skill.source.parent)
                    file = reader.read(path, skill.origin if own else Origin("project", self._places.root))
                    yield path, file.text.strip("\n") if file else "[This file could not be included.]"
                if exists:
                    break

    def _fitted(
        self, skill: Skill, text: str, files: list[tuple[Path, str]], reader: ContextFileReader
    ) -> str:
        budget = room = self._places.context_window // 3
        blocks, cut = [], []
        for index, (path, content) in enumerate([(skill.source, text), *files]):
            label = self._places.label(path)
            if (part := beginning(content, room)) != content:
                cut.append(label)
                part += f"\n[The rest did not fit. It is in {label}]"
            blocks.append(tagged("file", part, path=label) if index else part)
            room -= text_tokens(blocks[-1])
        if cut:
            reader.warn(
                f"/{skill.name} gets {budget:,} tokens of this model's window. Cut: {join_truncated(cut)}."
            )
        return "\n\n".join(blocks)


def snippets(skill: Skill) -> list[str]:
    return [(inline or fenced).strip() for inline, fenced in re.findall(_SNIPPET, skill.body)]


async def _output(command: str, run_shell: RunShell, reader: ContextFileReader) -> str:
    try:
        return (await run_shell(command)).rstrip("\n")
    except ToolError as error:
        reader.warn(f"`{shorten(command, 120)}` gave no output for the skill: {error}")
        return f"[`{command}` gave no output: {error}]"
