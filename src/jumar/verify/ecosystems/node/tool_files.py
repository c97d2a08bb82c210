"""Finds the files that configure a runner or a linter, and those that a runner treats as tests."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise

from msgspec import Struct

from jumar.verify.ecosystems.base import Expansion, Invocation, ReadFile, ShellStep
from jumar.verify.ecosystems.node.packages import SUFFIXES, PackageJson, filter_by_globs
from jumar.verify.ecosystems.project import join_path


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
_MOCHA = _NodeTool(
    ("--config", "--require", "-r", "--file", "--opts", "--import", "--loader"),
    (".mocharc.*",),
    "mocha",
    takes_tests=True,
)
_JEST_FLAGS = ("--config", "-c", "--setupFiles", "--setupFilesAfterEnv", "--globalSetup", "--globalTeardown")
_ESLINT = ("eslint.config.*", ".eslintrc*", ".eslintignore")
_TOOLS = {
    "node": _NODE,
    "tsx": _NODE,
    "mocha": _MOCHA,
    "_mocha": _MOCHA,
    "ts-mocha": _MOCHA,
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


def tool_files(invocation: Invocation, read: ReadFile, files: Sequence[str]) -> Expansion | None:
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
