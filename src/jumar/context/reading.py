"""Reading Markdown that a project, or a command in the sandbox, may have written.

This runs outside the sandbox and feeds the prompt, so a link or an import must not reach what a tool cannot.
"""

import os
from collections import deque
from pathlib import Path

from msgspec import Struct

from jumar.context.places import ContextDirectories, Origin
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.encoding import decode
from jumar.util.errors import ToolError
from jumar.util.files import open_regular
from jumar.util.text import printable, replace_surrogates

LARGEST_FILE = 256 * 2**10
_MOST_ENTRIES = 2_000
_MOST_READ = 16 * 2**20
_LEAST_CHARGE = 2**10  # for each file, so that their number is bounded too


class File(Struct, frozen=True):
    path: Path
    real: Path
    text: str
    origin: Origin
    """A project's, if a link or import from elsewhere led to where commands can write."""


class ContextFileReader:
    def __init__(self, places: ContextDirectories, show: Emit) -> None:
        self.places, self._show = places, show
        self._said: set[str] = set()
        self._read = 0

    def warn(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._show(WarningMessage(printable(text)))

    def read(self, path: Path, origin: Origin) -> File | None:
        """None if there is no such file, or, with a warning, if it cannot or may not be read."""
        if not os.path.lexists(path):
            return None
        if self._read > _MOST_READ:
            self.warn(f"There is over {_MOST_READ // 2**20} MiB of Markdown to load. The rest is left out.")
            return None
        self._read += _LEAST_CHARGE
        real = Path(os.path.realpath(path))
        origin = self._origin_at(path, real, origin)
        if not (refusal := self._refusal(real, origin)):
            try:
                with open_regular(real) as file:
                    data = file.read(LARGEST_FILE + 1)
            except ToolError:
                refusal = "it is not a regular file"
            except FileNotFoundError:
                refusal = "it is a link to a file that is gone"
            except OSError as error:
                refusal = str(error.strerror).lower()
            else:
                self._read += len(data)
                if "\0" not in (text := self._decoded(path, data)):
                    return File(path, real, text, origin)
                refusal = "it is not text. Save it as UTF-8"
        self._left_out(path, refusal)
        return None

    def entries(self, folder: Path, origin: Origin) -> list[Path]:
        if not os.path.isdir(folder):
            return []
        real = Path(os.path.realpath(folder))
        origin = self._origin_at(folder, real, origin)
        if not origin.personal and (refusal := self._refusal(real, origin)):
            self._left_out(folder, refusal)
            return []
        try:
            names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
        except OSError as error:
            self._left_out(folder, str(error.strerror).lower())
            return []
        if len(names) > _MOST_ENTRIES:
            self.warn(
                f"{self.places.label(folder)} has over {_MOST_ENTRIES:,} entries. The rest are left out."
            )
        return [folder / name for name in names[:_MOST_ENTRIES]]

    def markdown_below(self, top: Path, origin: Origin) -> list[Path]:
        """Shallowest first. Linked folders are followed, each once."""
        found: list[Path] = []
        waiting, seen, looked_at = deque([top] if os.path.isdir(top) else []), set(), 0
        while waiting and looked_at < _MOST_ENTRIES:
            if (real := os.path.realpath(folder := waiting.popleft())) in seen:
                continue
            seen.add(real)
            for path in self.entries(folder, origin):
                looked_at += 1
                if os.path.isdir(path):
                    waiting.append(path)
                elif path.suffix.lower() == ".md":
                    found.append(path)
        if waiting:
            self.warn(f"{self.places.label(top)} has over {_MOST_ENTRIES:,} entries. The rest are left out.")
        return found

    def _origin_at(self, path: Path, real: Path, origin: Origin) -> Origin:
        wider = origin.personal or origin.scope == "ancestor"
        if wider and any(map(self.places.writable, (Path(os.path.normpath(path)), real))):
            return Origin("project", self.places.root)
        return origin

    def _refusal(self, real: Path, origin: Origin) -> str:
        places = self.places
        if origin.personal and real.suffix.lower() == ".md":
            # The state folder is hidden from tools, yet the user's own Markdown lives there.
            homes = (*places.user_folders, *places.managed_folders)
            if origin.base in homes and real.is_relative_to(os.path.realpath(origin.base)):
                return ""
        if not places.can_read(real):
            return "reading it is denied"
        if origin.personal or places.trusted or places.in_project(real) or real.is_relative_to(origin.base):
            return ""
        return "it leads outside the project, and this folder is not trusted. Pass --trust to load it"

    def _decoded(self, path: Path, data: bytes) -> str:
        if len(data) <= LARGEST_FILE:
            return decode(data)
        self.warn(f"{self.places.label(path)} is over {LARGEST_FILE // 2**10} KiB. The rest is left out.")
        data = data[:LARGEST_FILE]
        if b"\0" not in data:  # half a UTF-8 character would have the whole file read as cp1252
            data = data.rstrip(bytes(range(0x80, 0x100))) or data
        return decode(data) + "\n[The rest of this file is left out.]"

    def _left_out(self, path: Path, reason: str) -> None:
        self.warn(f"{self.places.label(path)} is left out: {reason}.")


def one_line(text: str) -> str:
    """A name or description that is safe in a terminal and in a list."""
    return printable(" ".join(replace_surrogates(text).split()))
