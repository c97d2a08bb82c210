"""Whether a change broke a file's syntax. The file's code is parsed, never run."""

import json
import os
import re
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

from jumar.core.protocols.workspace import Workspace
from jumar.tools.programs import run_program
from jumar.util.errors import ToolError
from jumar.util.text import shorten

MAX_CHARS = 500_000
SECONDS = 5.0
_LANGUAGES = {
    suffix: language
    for language, suffixes in {
        "python": ".py .pyi",
        "json": ".json .ipynb",
        "toml": ".toml",
        "xml": ".xml .svg .xsd .xsl .xslt .csproj",
        "javascript": ".js .mjs .cjs",
        "shell": ".sh .bash",
        "go": ".go",
        "rust": ".rs",
    }.items()
    for suffix in suffixes.split()
}
_JSON_WITH_COMMENTS = re.compile(
    r"/\.(?:vscode|devcontainer|zed)/|/(?:[tj]sconfig|appsettings)[^/]*$|/\.\w+rc\.json$|/(?:\.?devcontainer"
    r"|deno|turbo|tslint|typedoc|pyrightconfig|launchSettings|api-extractor|language-configuration)\.json$"
)
# Each checker reads its input from stdin, so that it follows no imports and finds no project settings.
_FROM_FILE = 'exec <"$1" && cd "${1%/*}" && rm -f "$1" && shift && RUSTUP_AUTO_INSTALL=0 exec "$@" >/dev/null'
_NODE_FAULT = r"(?s)\[stdin\]:(?P<line>\d+)\n.*?\nSyntaxError: (?P<why>[^\n]*)"
_CHECKERS = {
    "module": ("node --check --input-type=module", _NODE_FAULT),
    "commonjs": ("node --check --input-type=commonjs", _NODE_FAULT),
    "shell": ("bash -O extglob -n", r"line (?P<line>\d+): (?!warning)(?P<why>.*)"),
    "go": ("gofmt -e", r"<standard input>:(?P<line>\d+):\d+: (?P<why>.*)"),
    "rust": ("rustfmt --edition 2021", r"error(?:\[E\d+\])?: (?P<why>.*)\n *--> <stdin>:(?P<line>\d+)"),
}


class _Fault(NamedTuple):
    line: int
    why: str


async def syntax_note(workspace: Workspace, path: Path, before: str, after: str) -> str:
    """A warning if the file is new or used to parse, and now does not; else nothing."""
    language = _language(path, after)
    if not language:
        return ""
    if max(len(after), len(before)) > MAX_CHARS:
        return "Its syntax was not checked: the file is too large."
    try:
        fault = await _fault(workspace, language, after)
        if fault is None or (before and await _fault(workspace, language, before)):
            return ""
    except (OSError, ToolError) as error:
        return f"Its syntax was not checked: {error}"
    lines = after.rstrip("\n").split("\n")
    number = max(1, min(fault.line, len(lines)))
    return (
        f"Warning: the file now has a syntax error at line {number}: {shorten(fault.why, 200)}\n"
        f"{number}\t{shorten(lines[number - 1], 200)}"
    )


def _language(path: Path, text: str) -> str | None:
    language = _LANGUAGES.get(path.suffix.lower())
    if text.startswith("#!") and (language == "shell" or not path.suffix):
        if re.match(r".*\b(?:ba|da)?sh\b", text):
            return "shell"
        return "python" if re.match(r".*\bpython", text) else None
    if language == "json" and _JSON_WITH_COMMENTS.search(str(path)):
        return None
    if language == "javascript":
        return None if "@flow" in text else {".mjs": "module", ".cjs": "commonjs"}.get(path.suffix, language)
    return language


async def _fault(workspace: Workspace, language: str, text: str) -> _Fault | None:
    if language in _CHECKERS:
        return await _ask_checker(workspace, language, text)
    if language == "javascript":
        # A .js file may be either kind of module, or JSX, which Node cannot judge.
        module = await _ask_checker(workspace, "module", text)
        if module is None or module.why.startswith("Unexpected token '<'"):
            return None
        script = await _ask_checker(workspace, "commonjs", text)
        return script and (script if script.line > module.line else module)
    try:
        return {"python": _python, "json": _json, "toml": _toml, "xml": _xml}[language](text)
    except (RecursionError, MemoryError, ValueError):
        raise ToolError("it is beyond the parser's limits.") from None


async def _ask_checker(workspace: Workspace, language: str, text: str) -> _Fault | None:
    command, pattern = _CHECKERS[language]
    name, *options = command.split()
    if not (program := workspace.which(name)):
        return None
    copy = workspace.scratch / f"syntax-{os.urandom(8).hex()}"
    workspace.write(copy, text.encode())
    argv = ["/bin/sh", "-c", _FROM_FILE, "sh", str(copy), program, *options]
    outcome = await run_program(workspace, argv, lambda _: None, SECONDS)
    if outcome.timed_out:
        raise ToolError(f"{name} took too long.")
    if outcome.code == 0:
        return None
    if match := re.search(pattern, outcome.errors):
        return _Fault(int(match["line"]), match["why"])
    raise ToolError(f"{name} failed: {shorten(outcome.errors, 200)}")


def _python(text: str) -> _Fault | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, "<edited>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return _Fault(error.lineno or 1, f"{error.msg} (as Python 3.{sys.version_info.minor})")
    return None


def _json(text: str) -> _Fault | None:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return _Fault(error.lineno, error.msg)
    return None


def _toml(text: str) -> _Fault | None:
    import tomllib

    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        why, _, where = str(error).rpartition(" (at ")
        line = re.match(r"line (\d+)", where)
        return _Fault(int(line[1]) if line else text.count("\n") + 1, why)
    return None


def _xml(text: str) -> _Fault | None:
    from xml.parsers import expat

    try:
        expat.ParserCreate().Parse(text, True)
    except expat.ExpatError as error:
        return _Fault(error.lineno, expat.ErrorString(error.code))
    return None
