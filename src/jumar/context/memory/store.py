"""The memory files, one for each scope. They are the truth; the index is only a cache of them."""

import contextlib
import datetime
import fcntl
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from jumar.context.memory.entries import Line, parse, render
from jumar.core.types.memory import Fact
from jumar.core.types.progress import Emit
from jumar.util.errors import UsageError
from jumar.util.files import write_private

MAX_FILE_BYTES = 16 << 20


def today() -> str:
    return datetime.date.today().isoformat()


class Store:
    def __init__(self, state: Path, project_key: str, show: Emit) -> None:
        self.folder = state / "memory"
        self.project = self.folder / "projects" / project_key
        self._show = show

    def file(self, scope: str) -> Path:
        if scope == "user":
            return self.folder / "user.md"
        if scope == "project":
            return self.project / "project.md"
        name = scope.removeprefix("agent:")
        if not re.fullmatch("[a-z0-9_-]{1,60}", name):  # any name must give a file of its own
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
            raise UsageError(f"Cannot read {file}: {error.strerror}. Mend or remove it.") from None

    def lines(self, scope: str, data: bytes) -> list[Line]:
        return parse(data, scope, self.file(scope), today(), self._show)

    def facts(self, scope: str, data: bytes) -> list[Fact]:
        return list({line.id: line for line in self.lines(scope, data) if isinstance(line, Fact)}.values())

    @contextlib.contextmanager
    def editing(self) -> Iterator["Edit"]:
        """No other process writes between the reading and the saving."""
        try:
            self.make_folder(self.folder)
            with open(self.folder / "lock", "a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                edit = Edit(self)
                yield edit
                for scope in edit.changed:
                    if len(data := render(edit.lines(scope))) > MAX_FILE_BYTES:
                        raise UsageError(f"{self.file(scope)} is full. Delete entries from it.")
                    self.write(self.file(scope), data)
        except OSError as error:
            raise UsageError(
                f"Cannot save to {self.folder}: {error.strerror}. Make room, or point JUMAR_HOME elsewhere."
            ) from None

    def make_folder(self, folder: Path) -> None:
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def write(self, file: Path, data: bytes) -> None:
        self.make_folder(file.parent)
        write_private(file.resolve(), data)  # a link into the user's dotfiles stays a link


class Edit:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lines: dict[str, list[Line]] = {}
        self.changed: set[str] = set()

    def lines(self, scope: str) -> list[Line]:
        if scope not in self._lines:
            self._lines[scope] = self._store.lines(scope, self._store.read(scope))
        return self._lines[scope]

    def stored(self, fact: Fact) -> Fact | None:
        """The entry with the same words and scope."""
        facts = (line for line in reversed(self.lines(fact.scope)) if isinstance(line, Fact))
        return next((other for other in facts if other.id == fact.id), None)

    def put(self, fact: Fact) -> None:
        self.remove(fact)
        self.lines(fact.scope).append(fact)

    def remove(self, fact: Fact) -> None:
        lines = self.lines(fact.scope)
        lines[:] = [line for line in lines if isinstance(line, str) or line.id != fact.id]
        self.changed.add(fact.scope)
