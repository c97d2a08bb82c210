"""Reads and writes the memory files, one per scope. The search index is only a cache of them."""

import contextlib
import datetime
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from jumar.context.memory.file_format import Line, make_fact, parse_entries, render_entries
from jumar.core.types.memory import Fact
from jumar.core.types.progress import Emit
from jumar.util.errors import UsageError
from jumar.util.files import write_state_file
from jumar.util.locks import lock

MAX_FILE_BYTES = 16 << 20


def today() -> str:
    return datetime.date.today().isoformat()


class MemoryFiles:
    """The memory files of the user, one project and its agents."""

    def __init__(self, state: Path, project_key: str, emit: Emit) -> None:
        self.directory = state / "memory"
        self.project = self.directory / "projects" / project_key
        self._emit = emit

    def file(self, scope: str) -> Path:
        if scope == "user":
            return self.directory / "user.md"
        if scope == "project":
            return self.project / "project.md"
        name = scope.removeprefix("agent:")
        if not re.fullmatch("[a-z0-9_-]{1,60}", name):  # every name must map to a distinct, safe file name
            digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:10]
            name = f"{re.sub('[^a-z0-9]+', '-', name.lower())[:40]}.{digest}"
        return self.project / f"agent-{name}.md"

    def read(self, scope: str) -> bytes:
        file = self.file(scope)
        try:
            if not file.is_file():
                return b""
            if file.stat().st_size > MAX_FILE_BYTES:
                raise UsageError(f"{file} is over {MAX_FILE_BYTES >> 20} MiB. Delete entries from it.")
            return file.read_bytes()
        except OSError as error:
            raise UsageError(f"Cannot read {file}: {error.strerror}. Fix or remove it.") from None

    def lines(self, scope: str, data: bytes) -> list[Line]:
        return parse_entries(data, scope, self.file(scope), today(), self._emit)

    def facts(self, scope: str, data: bytes) -> list[Fact]:
        return list({line.id: line for line in self.lines(scope, data) if isinstance(line, Fact)}.values())

    @contextlib.contextmanager
    def edit_locked(self) -> Iterator["MemoryEdit"]:
        """Lock out other processes, yield an edit, and save what it changed."""
        try:
            self.make_dir(self.directory)
            with open(self.directory / "lock", "a") as lock_file:
                lock(lock_file)
                edit = MemoryEdit(self)
                yield edit
                for scope in edit.changed:
                    data = render_entries(edit.lines(scope))
                    if len(data) > MAX_FILE_BYTES:
                        raise UsageError(f"{self.file(scope)} is full. Delete entries from it.")
                    self.write(self.file(scope), data)
        except OSError as error:
            raise UsageError(
                f"Cannot save to {self.directory}: {error.strerror}. "
                "Free space, or point JUMAR_HOME elsewhere."
            ) from None

    def make_dir(self, directory: Path) -> None:
        self.directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.directory.mkdir(mode=0o700, exist_ok=True)
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def write(self, file: Path, data: bytes) -> None:
        self.make_dir(file.parent)
        write_state_file(file.resolve(), data)  # a link into the user's dotfiles stays a link


class MemoryEdit:
    """Unsaved changes to the memory files."""

    def __init__(self, files: MemoryFiles) -> None:
        self._files = files
        self._lines: dict[str, list[Line]] = {}
        self.changed: set[str] = set()

    def lines(self, scope: str) -> list[Line]:
        if scope not in self._lines:
            self._lines[scope] = self._files.lines(scope, self._files.read(scope))
        return self._lines[scope]

    def find(self, fact: Fact) -> Fact | None:
        """Return the entry with the same text and scope."""
        facts = (line for line in reversed(self.lines(fact.scope)) if isinstance(line, Fact))
        return next((other for other in facts if other.id == fact.id), None)

    def find_covering(self, fact: Fact) -> Fact | None:
        """Return an entry that makes this one redundant: the same text, with a scope and kind no weaker."""
        for scope in dict.fromkeys([fact.scope, "user"]):
            stored = self.find(make_fact(fact.text, scope, fact.kind, fact.date))
            if stored and stored.kind in (fact.kind, "preference"):
                return stored
        return None

    def put(self, fact: Fact) -> None:
        self.remove(fact)
        self.lines(fact.scope).append(fact)

    def remove(self, fact: Fact) -> None:
        lines = self.lines(fact.scope)
        lines[:] = [line for line in lines if isinstance(line, str) or line.id != fact.id]
        self.changed.add(fact.scope)
