"""Reads a makefile's rules without running make."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from msgspec import Struct

from jumar.verify.ecosystems.base import ReadFile
from jumar.verify.ecosystems.project import join_path
from jumar.verify.ecosystems.tasks.make_variables import MakeVariables, split_outside_brackets, stem

MAX_INCLUDE_DEPTH = 8

_ASSIGNMENT = re.compile(
    r"((?:(?:export|override|private)\s++){0,3})([^\s:=?+!]++)\s*+(:{0,3}=|[?+!]=)\s*(.*)"
)
_CONDITION = re.compile(r"(else\s+)?if(n?)(eq|def)\b\s*(.*)")
# These change how every recipe runs.
_GLOBAL_VARIABLES = ("SHELL", ".SHELLFLAGS", "MAKEFLAGS", "PATH", ".RECIPEPREFIX")
_GLOBAL_TARGETS = (".IGNORE", ".ONESHELL", ".EXPORT_ALL_VARIABLES")


class MakeLine(Struct, frozen=True):
    """A line of a makefile, with the file that it is in."""

    text: str
    file: str = ""
    conditions: str = ""
    """The conditionals around it whose outcome is not known."""


class MakeRule(Struct):
    """What a target depends on, and how it is made."""

    prerequisites: list[str] = []
    recipe: list[MakeLine] = []
    settings: list[MakeLine] = []
    """Its target-specific variables."""
    stem: str = ""


class _Branch(Struct):
    """An open conditional."""

    is_taken: bool = False
    was_taken: bool = False
    unknown: str = ""
    is_unlikely: bool = False
    """It needs an unknown value to equal a given one, as on one particular system."""


class Makefile:
    """The rules of a makefile and of those it includes. An undecidable conditional takes both sides."""

    def __init__(
        self, directory: str, read: ReadFile, files: Sequence[str], given: Mapping[str, str]
    ) -> None:
        self._directory, self._read = directory, read
        self.variables = MakeVariables(given, directory, files)
        self.rules: dict[str, MakeRule] = {}
        self.patterns: list[tuple[str, MakeRule]] = []
        self.settings: list[MakeLine] = []
        """Exports and the like, which apply to every recipe."""
        self.search_dirs: list[str] = []
        self.first_target = ""

    def path(self, name: str) -> str:
        return join_path(self._directory, name)

    def load(self, name: str, depth: int = 0) -> None:
        self.variables.work_left -= 2000
        if depth <= MAX_INCLUDE_DEPTH and self.variables.work_left > 0:
            self._parse(self._read(self.path(name)), self.path(name), depth)

    def _parse(self, text: str, file: str, depth: int) -> None:
        branches: list[_Branch] = []
        recipes: list[list[MakeLine]] = []
        self.variables.work_left -= len(text)
        lines = iter(re.sub(r"\\\n[ \t]*", " ", text.replace("\r\n", "\n")).split("\n"))
        for raw in lines:
            self.variables.work_left -= 50 * (1 + len(branches) + len(recipes))
            if self.variables.work_left < 0:
                return
            is_active = all(branch.is_taken for branch in branches)
            conditions = "".join(branch.unknown for branch in branches)
            if raw.startswith("\t") and recipes:
                for recipe in recipes if is_active else ():
                    recipe.append(MakeLine(raw.strip(), file, conditions))
                continue
            line = re.split(r"(?<!\\)#", raw, maxsplit=1)[0].strip()
            if not line or self._conditional(line, branches):
                continue
            definition = re.match(r"(?:export |override )*define\s+([^\s:=+?]+)", line)
            if definition:
                body = "\n".join(takewhile(lambda each: each.strip() != "endef", lines))
                if is_active:
                    self.variables.assign(definition[1], "=", body, file)
            elif is_active and any(each.is_unlikely for each in branches) and _ASSIGNMENT.fullmatch(line):
                self.settings.append(MakeLine(line.replace("$", "$$"), file))  # compared, but not applied
            elif is_active:
                recipes = self._statement(MakeLine(line, file, conditions), depth)
                evaluated, self.variables.to_evaluate = self.variables.to_evaluate, []
                for generated in evaluated if depth < MAX_INCLUDE_DEPTH else ():
                    self._parse(generated, file, depth + 1)

    def _conditional(self, line: str, branches: list[_Branch]) -> bool:
        """Follow the line if it is a conditional's."""
        condition = _CONDITION.match(line)
        if line == "endif":
            del branches[-1:]
        elif line == "else" and branches:
            branches[-1].is_taken = not branches[-1].was_taken
            if branches[-1].unknown:
                branches[-1].is_unlikely = not branches[-1].is_unlikely
                branches[-1].unknown += "else "
        elif condition:
            if not condition[1] or not branches:
                branches.append(_Branch())
            branch, outcome = branches[-1], self._holds(condition[3], condition[4])
            branch.is_unlikely = outcome is None and not condition[2]
            if outcome is None:
                branch.unknown += f"{line} "
                branch.is_taken = not branch.was_taken
            else:
                branch.is_taken = not branch.was_taken and outcome != bool(condition[2])
                branch.was_taken |= branch.is_taken
        return bool(condition) or line in ("endif", "else")

    def _holds(self, test: str, operands: str) -> bool | None:
        if test == "def":
            return bool(self.variables.expand(f"$({operands})"))
        sides = split_outside_brackets(operands[1:-1], ",", 1)
        if not operands.startswith("("):
            sides = re.findall(r"""["']([^"']*)["']""", operands)
        values = [self.variables.expand(side).strip() for side in sides]
        return None if len(values) != 2 or "$" in "".join(values) else values[0] == values[1]

    def _statement(self, line: MakeLine, depth: int) -> list[list[MakeLine]]:
        """Parse a line, and return the recipes that the indented lines after it belong to."""
        expand = self.variables.expand
        assignment = _ASSIGNMENT.fullmatch(line.text)
        word, _, rest = line.text.replace("\t", " ").partition(" ")
        if assignment:
            name = expand(assignment[2])
            self.variables.assign(name, assignment[3], assignment[4], line.file)
            if name in ("CC", "CXX") and "$" in expand(f"$({name})"):  # chosen by a shell command
                self.settings.append(line)
                self.variables.assign(name, "=", "cc", line.file)
            if "export" in assignment[1] or name in _GLOBAL_VARIABLES:
                self.settings.append(MakeLine(f"{name}=$({name})", line.file))
            elif name == "VPATH":
                self.search_dirs += expand(assignment[4]).replace(":", " ").split()
        elif word in ("include", "-include", "sinclude"):
            for name in expand(rest).split():
                for each in self.variables.matching_files(name) if "*" in name else [name]:
                    if not each.endswith(".d"):  # a compiler's list of headers
                        self.load(each, depth + 1)
        elif word in ("export", "unexport"):
            values = " ".join(f"$({name})" for name in rest.split())
            self.settings.append(MakeLine(f"{line.text} {values}", line.file))
        elif word == "vpath":
            self.search_dirs += expand(rest).replace(":", " ").split()[1:]
        elif len(split_outside_brackets(line.text, ":", 1)) == 2:
            return self._rule(line)
        elif expand(line.text).strip():
            self.settings.append(line)
        return []

    def _rule(self, line: MakeLine) -> list[list[MakeLine]]:
        heading, *inline = split_outside_brackets(line.text, ";", 1)
        named, *after_colon = split_outside_brackets(heading, ":", 1)
        targets = self.variables.expand(named).split()
        rest = "".join(after_colon)
        if _ASSIGNMENT.fullmatch(rest.strip()):
            for target in targets:
                rule = self.rules.setdefault(posixpath.normpath(target), MakeRule())
                rule.settings.append(MakeLine(rest, line.file))
            return []
        *static, needed = split_outside_brackets(self.variables.expand(rest.removeprefix(":")), ":", 1)
        prerequisites = [word for word in needed.split() if word != "|"]
        recipes = []
        for target in targets:
            self.variables.work_left -= len(needed) + 100
            if self.variables.work_left < 0:
                break
            if target in _GLOBAL_TARGETS:
                self.settings.append(line)
            suffixes = re.fullmatch(r"(\.(?:c|cc|cpp|cxx))(\.\w+)?", target)
            if suffixes or "%" in target:
                rule = MakeRule([f"%{suffixes[1]}"] if suffixes else prerequisites)
                self.patterns.append((f"%{suffixes[2] or ''}" if suffixes else target, rule))
            else:
                rule = self._explicit_rule(target, "".join(static).strip(), prerequisites)
            rule.recipe += [MakeLine(text.strip(), line.file, line.conditions) for text in inline]
            recipes.append(rule.recipe)
        return recipes

    def _explicit_rule(self, target: str, pattern: str, prerequisites: list[str]) -> MakeRule:
        if not self.first_target and (not target.startswith(".") or "/" in target):
            self.first_target = target
        rule = self.rules.setdefault(posixpath.normpath(target), MakeRule())
        if pattern:
            rule.stem = stem(pattern, target) or ""
            prerequisites = [word.replace("%", rule.stem, 1) for word in prerequisites]
        rule.prerequisites += prerequisites
        return rule
