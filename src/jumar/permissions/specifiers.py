"""Parses what is between a rule's parentheses: a command, a path or a host. Errors are `ValueError`s."""

import contextlib
import glob
import ipaddress
import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from jumar.core.types.rules import RuleEntry
from jumar.util.errors import UsageError
from jumar.util.network import normalize_host
from jumar.util.path_rules import PathRules
from jumar.util.text import os_text

_STAR = "\0"
_HOST = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<name>[^:/\s@\[\]?#]+))(?::(?P<port>\d+|\*))?")


class TextPattern:
    """A pattern for a command or an argument.

    `*` is any run of characters, a final ` *` or `:*` also matches nothing, and quotes are ignored.
    """

    def __init__(self, source: str, readings: Sequence[str] = ()) -> None:
        """`readings` are other patterns that also count as a match."""
        self.source = source
        text = re.sub(r":\*$", " *", source).replace("\\*", _STAR)
        try:
            spellings = [" ".join(shlex.split(text))]
        except ValueError:
            spellings = []
        spellings.append(" ".join(text.split()))
        self.exact = "*" not in text
        self.head = spellings[0].partition("*")[0].replace(_STAR, "*").strip()
        """What every match begins with."""
        self.compound = bool(re.search(r"[|&;<>]", text))
        spellings += [spelling[:-2] for spelling in spellings if spelling.endswith(" *")]
        self._globs = {
            "*".join(glob.escape(piece.replace(_STAR, "*")) for piece in spelling.split("*"))
            for spelling in spellings
        }
        for reading in readings:
            self._globs |= TextPattern(reading)._globs

    def matches(self, text: str) -> bool:
        return any(fnmatchcase(text, pattern) for pattern in self._globs)


class HostPattern:
    """A host name or address, which may have wildcards and a port."""

    def __init__(self, source: str) -> None:
        self.port: int | None = None
        if address := as_address(source):
            self.name = address
        elif match := _HOST.fullmatch(source):
            name = (match["bracketed"] or match["name"]).lower().removesuffix(".")
            labels = (label if label.isascii() else normalize_host(label) for label in name.split("."))
            self.name = ".".join(labels) if "*" in name else normalize_host(name)
            self.port = int(match["port"]) if match["port"] not in (None, "*") else None
        else:
            raise ValueError("give a host, and a port if need be, with no scheme or path")
        if self.port is not None and not 0 < self.port < 65536:
            raise ValueError("a port is between 1 and 65535")
        self.exact = "*" not in self.name

    def matches(self, host: str, port: int) -> bool:
        return self.port in (None, port) and fnmatchcase(as_address(host) or host, self.name)


def as_address(host: str) -> str | None:
    """Return the canonical form of an IP literal, or None for a host name."""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        return str(getattr(address, "ipv4_mapped", None) or address)
    return None


def path_globs(source: str, entry: RuleEntry, root: Path, home: Path) -> list[tuple[Path, str]]:
    """Return the gitignore-style globs that a path specifier stands for, each with its base directory."""
    source = re.sub(r"(\\\\)|\\([()])", r"\1\2", os_text(source))
    source += "/" if source in ("~", ".", "..") else ""
    if source.startswith("!"):
        raise ValueError("a path cannot be negated; narrow the pattern instead")
    for prefix, base in (("//", Path("/")), ("~/", home), ("/", entry.anchor), ("./", root)):
        if source.startswith(prefix):
            globs = [(base, f"/{source.removeprefix(prefix) or '**'}")]
            break
    else:
        globs = [(root, "/.." if source == "../" else source)]
        # A deny or ask rule on a directory's bare name applies at any depth.
        directory = re.fullmatch(r"(?!\.\./)([^/*]+)/\*\*", source)
        if directory and entry.behaviour != "allow":
            globs.append((root, f"{directory[1]}/"))
    try:
        for patterns in PathRules(globs).patterns_by_base.values():
            _ = "x" in patterns  # they compile on first use
    except UsageError as error:
        raise ValueError(str(error).rstrip(".")) from None
    return globs


def path_specifier(path: Path, root: Path) -> str:
    """Return the specifier that matches exactly this path."""
    text = f"./{path.relative_to(root)}" if path.is_relative_to(root) else f"/{path}"
    # A blank at the end would be trimmed from the rule, which would then name another path.
    return re.sub(r"\s\Z", r"[\g<0>]", re.sub(r"[*?\[\]{},|\\]", r"\\\g<0>", text))
