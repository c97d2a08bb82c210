"""Other readings of a deny or ask rule, and warnings, for common spellings that would match nothing.

A restriction holds under all of its readings. An allow rule has only the documented one.
"""

import itertools
import os
import re
from pathlib import Path

_VARIABLES = {r"\$HOME|\$\{HOME\}": "~", r"\$CLAUDE_PROJECT_DIR|\$\{CLAUDE_PROJECT_DIR\}": "."}
_SEVERAL_RULES = r"[^(]*\)[\s,|]+[A-Z]\w+\("
_ONE_EACH = "is read as one pattern, not as a list. Give each its own rule."


def command_readings(source: str) -> list[str]:
    """Read the colons in `git:push` and `git push:*--force` as spaces, and skip a leading `command:`.

    A list such as `cat *, head *` is also read as its items.
    """
    reading = re.sub(r"^([\w.-]+):(?=[\w/~-])", r"\1 ", source.removeprefix("command:").strip())
    reading = re.sub(r"(?<=\S):\*(?=.)", " *", reading)
    readings = [reading] if reading and reading != source else []
    items = re.split(r"(?<=\*),\s*(?=\w)", reading)
    return readings + items if len(items) > 1 else readings


def path_readings(source: str, anchor: Path) -> list[str]:
    """Read a path that is quoted, ends in `:*`, begins with `$HOME` or is meant as absolute.

    A list is also read as its items, and a backslash before a name as Windows' separator.
    """
    items = [item.strip() for item in re.split(r"(?<!\\)[,|](?![^{]*\})", source)]
    if len(items) > 1 and not re.match(_SEVERAL_RULES, source):
        return [reading for item in filter(None, items) for reading in (item, *path_readings(item, anchor))]
    reading = re.sub(r"""^(["'])([^!].*)\1$""", r"\2", source)
    reading = re.sub(r"(?<=.):\*$", "*", reading)
    reading = re.sub(r"(?<=[\w.~])\\(?=[\w.]|\*\*)", "/", reading)
    for variable, prefix in _VARIABLES.items():
        reading = re.sub(rf"^(?:{variable})(?=/|$)", prefix, reading)
    readings = [reading] if reading != source else []
    # `/lib/**` may be a project's future directory, and hiding the system's would stop every command.
    if len(_literal_parts(reading)) > 1 and _exists_further(reading, Path("/"), anchor):
        readings.append(f"/{reading}")
    return readings


def command_warning(source: str) -> str:
    """Say why a command pattern would not match what it plainly names."""
    if re.match(_SEVERAL_RULES, source):
        return _ONE_EACH
    if re.search(r"^\^|\\s[*+]|\w\.\*[\w-]", source):
        return "looks like a regular expression, but * is the only wildcard."
    return ""


def path_warning(source: str, anchor: Path, root: Path) -> str:
    """Say why a path would not match what it plainly names."""
    if re.match(_SEVERAL_RULES, source):
        return _ONE_EACH
    parts = _literal_parts(source)
    if len(parts) == 1 and _exists_further(source, Path("/"), anchor):
        fix = f"Write /{source} for the absolute path, or .{source} for the project's"
    elif _exists_further(source, root, anchor) and not _exists_further(source, Path("/"), anchor):
        fix = f"Write .{source} for the project's"
    else:
        return ""
    return f"means {anchor.joinpath(*parts)}, which does not exist. {fix}."


def _literal_parts(source: str) -> list[str]:
    """The names before the first wildcard, in a path with one leading slash. Empty for any other path."""
    if not source.startswith("/") or source.startswith("//"):
        return []
    names = filter(None, source.split("/"))
    return list(itertools.takewhile(lambda name: not re.search(r"[*?\[{\\]", name), names))


def _exists_further(source: str, base: Path, other_base: Path) -> bool:
    """Whether more of the path exists below `base` than below `other_base`."""
    for name in _literal_parts(source):
        base, other_base = base / name, other_base / name
        if not os.path.lexists(other_base):
            return os.path.lexists(base)
    return False
