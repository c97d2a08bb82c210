"""Finds what package managers, script runners and wrappers run in turn, and the files that tools read."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise

from msgspec import Struct

from jumar.verify.ecosystems.base import Expansion, Invocation, ReadFile, ShellStep
from jumar.verify.ecosystems.node.packages import (
    MANAGERS,
    SUFFIXES,
    PackageJson,
    filter_by_globs,
    read_json,
    workspaces,
)
from jumar.verify.ecosystems.parsing import table
from jumar.verify.ecosystems.project import join_path
from jumar.verify.ecosystems.shell_parser import quote_word

_DIR_FLAGS = ("--prefix", "-C", "--dir", "--cwd")
_FILTER_FLAGS = ("--filter", "-F", "--workspace", "--scope", "--include", "--from", "--projects")
_ALL_FLAGS = ("-r", "--recursive", "--workspaces", "-ws", "--ws")
_RUN_WORDS = ("run", "run-script", "rum", "urn")
_TEST_ALIASES = ("t", "tst")
# A wrapper's own flags that take a value. The first other word starts the command that it runs.
_COVERAGE_FLAGS = (
    *("-r", "--reporter", "-x", "--exclude", "-n", "--include", "-e", "--extension", "-i", "--require"),
    *("--lines", "--branches", "--functions", "--statements", "--src", "-o", "--reports-dir", "--report-dir"),
    *("-c", "--config", "--nycrc-path", "-t", "--temp-dir", "--temp-directory"),
)
_WRAPPERS = {
    "npx": ("-p", "--package"),
    "pnpx": (),
    "bunx": (),
    "corepack": (),
    "cross-env": (),
    "dotenv": ("-e", "-v"),
    "env-cmd": ("-f", "-e"),
    "nyc": _COVERAGE_FLAGS,
    "c8": _COVERAGE_FLAGS,
}
_VALUE_FLAGS = (
    *("--workspace-concurrency", "--concurrency", "--loglevel", "--reporter", "--jobs", "-j", "--exclude"),
    *("--max-parallel", "--names", "-n", "--prefix-colors", "-c", "--success", "-m", "--max-processes"),
)


class _ArgumentReader:
    """A command's words, split into its flags and the rest."""

    def __init__(self, words: Sequence[str], value_flags: Iterable[str]) -> None:
        self._waiting = list(words)
        self._value_flags = set(value_flags)
        self.flags: list[tuple[str, str]] = []

    def next_word(self) -> str:
        """Consume any flags, and return the word after them, or "" at the end."""
        while self._waiting and self._waiting[0] != "--":
            word = self._waiting.pop(0)
            if not word.startswith("-"):
                return word
            flag, equals, value = word.partition("=")
            if flag in self._value_flags and not equals and self._waiting:
                value = self._waiting.pop(0)
            self.flags.append((flag, value))
        return ""

    def words(self) -> list[str]:
        return list(iter(self.next_word, ""))

    def rest(self) -> list[str]:
        return self._waiting[1:] if self._waiting[:1] == ["--"] else self._waiting

    def values(self, *flags: str) -> list[str]:
        return [value for flag, value in self.flags if flag in flags]


def expand(invocation: Invocation, read: ReadFile, files: Sequence[str]) -> Expansion | None:
    steps = _Expander(invocation, read, files).steps()
    found = _tool_files(invocation, read, files)
    if found is None:
        return None if steps is None else Expansion(steps)
    return Expansion([*(steps or ()), *found.steps], found.setup_files, found.test_files)


class _Expander:
    """Finds the steps of one invocation."""

    def __init__(self, invocation: Invocation, read: ReadFile, files: Sequence[str]) -> None:
        self._program = invocation.program
        self._words = invocation.words[1:]
        self._directory = invocation.directory
        self._read = read
        self._files = files

    def steps(self) -> list[ShellStep] | None:
        program = self._program
        if program in MANAGERS:
            return self._manager()
        if program in _WRAPPERS:
            arguments = _ArgumentReader(self._words, _WRAPPERS[program])
            command = [*filter(None, [arguments.next_word()]), *arguments.rest()]
            return _command(command, self._directory)
        if program == "cross-env-shell":
            return [ShellStep(" ".join(self._words), directory=self._directory)]
        if program in ("npm-run-all", "npm-run-all2", "run-s", "run-p"):
            return self._scripts_like(_ArgumentReader(self._words, ["--max-parallel"]).words())
        if program in ("concurrently", "conc"):
            return self._concurrently()
        if program in ("turbo", "lerna", "nx"):
            return self._monorepo_tool()
        if program == "node":
            arguments = _ArgumentReader(self._words, ["--run"])
            arguments.next_word()
            names = arguments.values("--run")
            return self._scripts_like(names) if names else None
        return None

    def _manager(self) -> list[ShellStep]:
        program = self._program
        filter_flags = (*_FILTER_FLAGS, "-w") if program == "npm" else _FILTER_FLAGS
        arguments = _ArgumentReader(self._words, (*_DIR_FLAGS, *filter_flags, *_VALUE_FLAGS))
        filters = []
        word = arguments.next_word()
        is_recursive = word in ("workspaces", "recursive")
        if word == "workspace":
            filters.append(arguments.next_word())
        if is_recursive or filters:
            word = arguments.next_word()
        if word == "foreach":
            word = arguments.next_word()
        if program == "bun" and word == "test":
            return []
        is_command = word in ("exec", "dlx", "x")
        if is_command or word in _RUN_WORDS:
            word = arguments.next_word() or (arguments.rest() or [""]).pop(0)
        # npm takes its own flags after the script's name too.
        extra = [*arguments.words(), *arguments.rest()] if program == "npm" else arguments.rest()

        directory = "".join(arguments.values(*_DIR_FLAGS)[-1:])
        package = self._nearest_package(join_path(self._directory, directory))
        if program == "pnpm" and arguments.values("-w", "--workspace-root"):
            package = PackageJson.load(self._read)
        filters += arguments.values(*filter_flags)
        packages = [package]
        if is_recursive or filters or arguments.values(*_ALL_FLAGS):
            packages = self._members(package, filters)
        name = "test" if word in _TEST_ALIASES and word not in package.scripts else word
        steps = [] if is_command else [step for each in packages for step in _script(each, name, extra)]
        if not steps and word and (is_command or program != "npm"):  # `yarn jest` runs the installed program
            return [step for each in packages for step in _command([word, *extra], each.directory)]
        return steps

    def _nearest_package(self, directory: str) -> PackageJson:
        while not self._read(join_path(directory, "package.json")) and directory.strip("./"):
            directory = posixpath.dirname(directory) or "."
        return PackageJson.load(self._read, directory)

    def _members(self, package: PackageJson, filters: Sequence[str]) -> list[PackageJson]:
        """Return the workspaces that the filters name, or all if a filter is more than a name or a path."""
        members = workspaces(package, self._read, self._files)
        members = members or workspaces(PackageJson.load(self._read), self._read, self._files)
        if not filters or any(re.search(r"\.\.\.|[!\[{,]", each) for each in filters):
            return members
        chosen = []
        for member in members:
            names = (member.name, member.name.rpartition("/")[2])
            is_named = any(fnmatchcase(name, each) for name in names for each in filters)
            globs = [join_path(package.directory, each) for each in filters]
            if is_named or any(fnmatchcase(f"{member.directory}/", f"{glob}/*") for glob in globs):
                chosen.append(member)
        return chosen

    def _scripts_like(self, patterns: Iterable[str]) -> list[ShellStep]:
        """In a pattern, `*` stands for one part of a name such as `test:unit`, and `**` for any number."""
        package = self._nearest_package(self._directory)
        steps = []
        for pattern in patterns:
            glob = pattern.partition(" ")[0]
            for name in package.scripts:
                if fnmatchcase(name, glob) and ("**" in glob or name.count(":") == glob.count(":")):
                    steps += _script(package, name)
        return steps

    def _concurrently(self) -> list[ShellStep]:
        steps = []
        for line in _ArgumentReader(self._words, (*_VALUE_FLAGS, "-p", "--prefix", "-s")).words():
            manager, _, pattern = line.partition(":")
            if manager in (*MANAGERS, "node"):
                steps += self._scripts_like([re.sub(r"\(!.*\)", "", pattern).replace("*", "**")])
            else:
                steps.append(ShellStep(line, directory=self._directory))
        return steps

    def _monorepo_tool(self) -> list[ShellStep]:
        arguments = _ArgumentReader(self._words, (*_FILTER_FLAGS, *_VALUE_FLAGS))
        tasks = [*arguments.words(), *arguments.values("-t", "--target", "--targets")]
        tasks = [task for each in tasks for task in each.split(",") if task != "run"]
        root = self._nearest_package(self._directory)
        config = read_json(self._read, join_path(root.directory, "turbo.json"))
        defined = table(config, "tasks") or table(config, "pipeline")
        asked = len(tasks)
        for task in tasks:  # which grows by the tasks that each one depends on
            needed = table(defined, task).get("dependsOn")
            if isinstance(needed, list):
                tasks += sorted({str(name).lstrip("^").rpartition("#")[2] for name in needed} - set(tasks))
        members = self._members(root, arguments.values(*_FILTER_FLAGS) if len(tasks) == asked else [])
        return [step for member in members for task in tasks for step in _script(member, task)]


def _command(words: Sequence[str], directory: str) -> list[ShellStep]:
    return [ShellStep(" ".join(map(quote_word, words)), directory=directory)] if words else []


def _script(package: PackageJson, name: str, arguments: Sequence[str] = ()) -> list[ShellStep]:
    """Return a script's line, between those of its pre and post scripts."""
    scripts = package.scripts
    if name not in scripts:
        return []
    lines = [scripts.get(f"pre{name}"), " ".join([scripts[name], *map(shlex.quote, arguments)])]
    lines.append(scripts.get(f"post{name}"))
    return [ShellStep(line, package.path, package.directory) for line in lines if line]


class _NodeTool(Struct, frozen=True):
    """Where a runner or linter gets its configuration and its tests from."""

    flags: tuple[str, ...] = ("--config", "-c")
    """The flags whose values are configuration files."""
    configs: tuple[str, ...] = ()
    """Globs of the names of the files that it reads by default."""
    field: str = ""
    """Its part of package.json."""
    default_tests: tuple[str, ...] = ()
    """What it runs when no argument names tests, beyond the ecosystem's `test_globs`."""
    takes_tests: bool = False
    """Its arguments are test files, or globs of them."""


_NODE = _NodeTool(
    ("--require", "-r", "--import", "--loader", "--experimental-loader", "--test-global-setup"),
    default_tests=("**/test.*js", "**/test-*.*js"),
    takes_tests=True,
)
_MOCHA_FLAGS = ("--config", "--require", "-r", "--file", "--opts", "--import", "--loader")
_MOCHA = _NodeTool(_MOCHA_FLAGS, (".mocharc.*",), "mocha", takes_tests=True)
_JEST_FLAGS = ("--config", "-c", "--setupFiles", "--setupFilesAfterEnv", "--globalSetup", "--globalTeardown")
_ESLINT = ("eslint.config.*", ".eslintrc*", ".eslintignore")
_TOOLS = {
    **dict.fromkeys(["node", "tsx"], _NODE),
    **dict.fromkeys(["mocha", "_mocha", "ts-mocha"], _MOCHA),
    "jest": _NodeTool(_JEST_FLAGS, ("jest.config.*",), "jest", ("**/test.[jt]s", "**/spec.[jt]s")),
    "vitest": _NodeTool(("--config", "-c", "--workspace"), ("vitest.config.*", "vite.config.*")),
    "ava": _NodeTool(
        ("--config",), ("ava.config.*",), "ava", ("src/test.*", "source/test.*"), takes_tests=True
    ),
    "tape": _NodeTool(("--require", "-r"), takes_tests=True),
    "tap": _NodeTool(("--rcfile", "--before", "--after"), takes_tests=True),
    "nyc": _NodeTool(("--nycrc-path", "--require")),
    "c8": _NodeTool(("--config",)),
    "eslint": _NodeTool(configs=_ESLINT, field="eslintConfig"),
    "xo": _NodeTool(configs=("xo.config.*", ".xo-config*"), field="xo"),
    "standard": _NodeTool(field="standard"),
    "gts": _NodeTool(configs=_ESLINT),
    "jshint": _NodeTool(configs=(".jshintrc", ".jshintignore"), field="jshintConfig"),
    "oxlint": _NodeTool(configs=(".oxlintrc.json",)),
    "biome": _NodeTool(("--config-path",), ("biome.json", "biome.jsonc")),
    "prettier": _NodeTool(
        ("--config",), (".prettierrc*", "prettier.config.*", ".prettierignore"), "prettier"
    ),
    "tsc": _NodeTool(("--project", "-p"), ("tsconfig.json",)),
    "tsd": _NodeTool((), field="tsd"),
}
_SWITCHES = ("--test", "--recursive", "--check-leaks", "--exit", "--bail", "--verbose", "--serial", "--")
# Most configuration is code, so this looks for such a key with a string or a list of strings.
_SETUP_KEY = re.compile(
    r"""\b(?:setupFiles\w*|global(?:Setup|Teardown)|testEnvironment|require|file)["']?\s*:"""
    r"""\s*(\[[^\]]{0,2000}\]|(?:-[ \t].*\s*){1,50}|.*)"""
)


def _tool_files(invocation: Invocation, read: ReadFile, files: Sequence[str]) -> Expansion | None:
    """Return a command's configuration and test files, or None if it is not a known runner or linter."""
    words, directory = invocation.words[1:], invocation.directory
    tool = _TOOLS.get(invocation.program.removesuffix(".js"))
    if tool is None or (tool is _NODE and "--test" not in words):
        return None
    existing = set(files)
    split = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    named = _existing([value for flag, value in pairwise(split) if flag in tool.flags], directory, existing)
    near = [path for path in files if posixpath.dirname(path) in ("", directory)]
    defaults = [path for path in near if any(fnmatchcase(posixpath.basename(path), g) for g in tool.configs)]
    package = PackageJson.load(read, directory)
    steps = []
    texts = [read(path) for path in (*named, *defaults)]
    if tool.field in package.fields:
        texts.append(json.dumps(package.fields[tool.field], sort_keys=True))
        # A line that does nothing, so that a change to the field is a change to what the check runs.
        steps.append(ShellStep(f": {shlex.quote(texts[-1])}", package.path, directory))
    setup = [*named, *defaults, *_existing(_setup_names(texts), directory, existing)]
    # Only its `test` block is setup, and `setup_sections` finds that.
    setup = [path for path in setup if not posixpath.basename(path).startswith("vite.config.")]
    return Expansion(steps, setup, _test_files(tool, words, directory, files))


def _setup_names(configs: Iterable[str]) -> Iterator[str]:
    for text in configs:
        for value in _SETUP_KEY.findall(text):
            yield from re.findall(r"[\w.@/-]+", value.replace("<rootDir>", "."))


def _existing(names: Iterable[str], directory: str, files: set[str]) -> list[str]:
    """Return the project's files among these names, which may lack their suffix."""
    paths = (join_path(directory, name) + suffix for name in names for suffix in ("", *SUFFIXES))
    return [path for path in paths if path in files]


def _test_files(tool: _NodeTool, words: Sequence[str], directory: str, files: Sequence[str]) -> list[str]:
    arguments = []
    for before, word in pairwise(["", *words]):
        is_flag_value = before.startswith("-") and "=" not in before and before not in _SWITCHES
        if not word.startswith("-") and not is_flag_value:
            arguments.append(word)
    # A directory may hold source too.
    globs = [word for word in arguments if tool.takes_tests and re.search(r"\.[cm]?[jt]sx?$", word)]
    found = filter_by_globs(globs if arguments else tool.default_tests, directory, files)
    return [path for path in found if path.endswith(SUFFIXES)]
