"""Builds the rule that "always" saves for a command: wide enough for other arguments, and no wider."""

import re
import shlex

from jumar.permissions.shell.programs import harmless_variables
from jumar.permissions.shell.words import ShellCommand
from jumar.permissions.shell.wrappers import SHELLS, WRAPPERS

_INTERPRETER = re.compile(
    rf"(python|pypy|ipython|node|ruby|perl|php|lua|Rscript|tsx|ts-node|pwsh|fish|source|\.|{'|'.join(SHELLS)})"
    r"[\d.]*"
)
# Their arguments are code, or another command.
_RUNS_ANYTHING = re.compile(
    r"([gm]?awk|sed|find|eval|trap|alias|export|declare|su|script|ssh|parallel|unshare|nsenter|gdb|java|tmux"
    r"|screen|sqlite3|psql|mysql|osascript|git (config|submodule|bisect)|(deno|bun) (eval|x|repl)"
    r"|(docker|podman|kubectl)( compose| container)? (run|exec)|npm x|yarn dlx|uv tool)( |$)"
)
_HAS_SUBCOMMANDS = re.compile(
    r"git|gh|npm|pnpm|yarn|bun|deno|cargo|go|uv|pip[\d.]*|pipx|poetry|pdm|pipenv|conda|docker|podman|kubectl"
    r"|helm|terraform|aws|gcloud|az|apt|apt-get|brew|dotnet|bundle|gem|composer|systemctl|make|just|mvn|gradle"
)
_GROUP = re.compile(
    r"\w+ (run|run-script|compose|container|pip|mod)|(gh|aws|gcloud|az) \S+|git (stash|remote)"
)
_INLINE_CODE = ("-c", "-e", "-p", "-r", "--eval", "--version", "-V")


def always_rule(command: ShellCommand) -> str | None:
    """Return the rule to save, or None if no rule for this command would be safe."""
    prefix = _prefix(command)
    words = command.words[: prefix or None]
    if not words or any(word.dynamic for word in words) or (not prefix and _runs_its_input(command)):
        return None
    texts = [*(() if harmless_variables(command) else command.assignments), *(word.text for word in words)]
    if any("\n" in text or "\\*" in text for text in texts):
        return None
    spelled = shlex.join(texts).replace("*", "\\*")
    return f"Bash({spelled} *)" if prefix else f"Bash({spelled})"


def _prefix(command: ShellCommand) -> int:
    """Return how many words name the command, or 0 if the rule must spell out all of them."""
    texts = [command.program, *command.texts[1:]]
    if command.inner:
        inner = command.inner[0]
        start = len(command.words) - len(inner.words)
        if command.words[start:] != inner.words or len(command.inner) > 1:
            return 0
        length = _prefix(inner)
        return start + length if length else 0
    if texts[0] in WRAPPERS or " ".join(texts[:2]) in WRAPPERS or _RUNS_ANYTHING.match(" ".join(texts)):
        return 0
    if _INTERPRETER.fullmatch(texts[0]):
        if texts[1:2] == ["-m"] and texts[2:]:
            return 0 if texts[2] in ("timeit", "pdb", "runpy", "code", "cProfile") else 3
        return 2 if texts[1:] and not texts[1].startswith(("-", "/dev/")) else 0
    if not _HAS_SUBCOMMANDS.fullmatch(texts[0]):
        return 1
    length = 3 if _GROUP.fullmatch(" ".join(texts[:2])) else 2
    return length if len(texts) >= length and not any(text[:1] == "-" for text in texts[1:length]) else 0


def _runs_its_input(command: ShellCommand) -> bool:
    """Even an exact rule for `python -` would allow any code."""
    return any(
        _INTERPRETER.fullmatch(part.program) and not any(text in _INLINE_CODE for text in part.texts)
        for part in command.walk()
    )
