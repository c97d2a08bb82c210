"""A full-text index of the memory files. It is a cache, and can be deleted at any time."""

import contextlib
import sqlite3
import zlib
from collections.abc import Callable, Mapping
from typing import TypeVar

from jumar.context.memory import terms
from jumar.context.memory.store import MemoryFiles
from jumar.core.types.memory import Fact
from jumar.core.types.progress import Emit, WarningMessage
from jumar.util.errors import UsageError

T = TypeVar("T")

_MAX_QUERY_CHARS = 4_000
_MAX_QUERY_TERMS = 96
_COLUMNS = "id, text, scope, kind, date, session"
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS files (scope TEXT PRIMARY KEY, stamp TEXT)",
    f"CREATE TABLE IF NOT EXISTS facts (row INTEGER PRIMARY KEY, {_COLUMNS})",
    "CREATE INDEX IF NOT EXISTS preferences ON facts (scope) WHERE kind = 'preference'",
    "CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (terms, tokenize = ascii)",
)


def with_index(
    store: MemoryFiles, contents: Mapping[str, bytes], emit: Emit, use: Callable[["MemoryIndex"], T]
) -> T:
    """Update the index from each scope's file `contents` and call `use`, in memory if the disk fails."""
    # The version is in the name, so that two releases of jumar never read each other's.
    file = store.project / f"index-{terms.VERSION}.sqlite"

    def attempt(database_path: str) -> T:
        with contextlib.closing(sqlite3.connect(database_path, timeout=5, isolation_level=None)) as database:
            return use(MemoryIndex(database, store, contents))

    try:
        store.make_dir(store.project)
        return attempt(str(file))
    except (OSError, sqlite3.Error) as error:
        emit(WarningMessage(f"The memory index cannot be used ({error}), so it is rebuilt. No fact is lost."))
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
            with contextlib.suppress(OSError):
                file.unlink()
    try:
        return attempt(":memory:")
    except sqlite3.Error as error:
        raise UsageError(f"Memory needs a Python whose SQLite has FTS5: {error}.") from None


class MemoryIndex:
    """Searches memory entries with SQLite's FTS5."""

    def __init__(
        self, database: sqlite3.Connection, store: MemoryFiles, contents: Mapping[str, bytes]
    ) -> None:
        self._database = database
        self._scopes = list(contents)
        self._in_scope = f"scope IN ({', '.join('?' * len(contents))})"
        self._extractor = terms.TermExtractor()
        for statement in _SCHEMA:
            database.execute(statement)
        stamps = dict(database.execute("SELECT scope, stamp FROM files"))
        for scope, data in contents.items():
            stamp = f"{len(data)} {zlib.crc32(data)}"
            if stamps.get(scope) != stamp:
                self._update(scope, stamp, store.facts(scope, data))

    def preferences(self) -> list[Fact]:
        """Return the preferences, oldest first."""
        query = f"SELECT {_COLUMNS} FROM facts WHERE kind = 'preference' AND {self._in_scope}"
        return [Fact(*row) for row in self._database.execute(f"{query} ORDER BY date, row", self._scopes)]

    def all_facts(self) -> list[Fact]:
        rows = self._database.execute(f"SELECT {_COLUMNS} FROM facts WHERE {self._in_scope}", self._scopes)
        return [Fact(*row) for row in rows]

    def matches(self, text: str, limit: int) -> list[tuple[Fact, float]]:
        """Return the entries that share terms with the text, best first, with their BM25 scores."""
        if len(text) > _MAX_QUERY_CHARS:  # a long prompt has its request at the start or the end
            text = f"{text[: _MAX_QUERY_CHARS // 2]} {text[-_MAX_QUERY_CHARS // 2 :]}"
        wanted = list(dict.fromkeys(self._extractor.terms(text)))
        if len(wanted) > _MAX_QUERY_TERMS:
            wanted = wanted[: _MAX_QUERY_TERMS // 2] + wanted[-_MAX_QUERY_TERMS // 2 :]
        if not wanted:
            return []
        rows = self._database.execute(
            f"SELECT {_COLUMNS}, -bm25(words) AS score FROM words CROSS JOIN facts ON row = words.rowid "
            f"WHERE words MATCH ? AND {self._in_scope} ORDER BY score DESC, row DESC LIMIT ?",
            [" OR ".join(f'"{term}"' for term in wanted), *self._scopes, limit],
        )
        return [(Fact(*row[:-1]), row[-1]) for row in rows]

    def _update(self, scope: str, stamp: str, facts: list[Fact]) -> None:
        run = self._database.execute
        run("BEGIN IMMEDIATE")
        rows = run(f"SELECT row, {_COLUMNS} FROM facts WHERE scope = ?", [scope])
        indexed = {Fact(*row[1:]): row[0] for row in rows}
        for removed in indexed.keys() - set(facts):
            run("DELETE FROM facts WHERE row = ?", [indexed[removed]])
            run("DELETE FROM words WHERE rowid = ?", [indexed[removed]])
        for fact in facts:
            if fact not in indexed:
                values = [fact.id, fact.text, fact.scope, fact.kind, fact.date, fact.session]
                row = run(f"INSERT INTO facts ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", values).lastrowid
                words = " ".join(self._extractor.terms(fact.text))
                run("INSERT INTO words (rowid, terms) VALUES (?, ?)", [row, words])
        run("INSERT OR REPLACE INTO files VALUES (?, ?)", [scope, stamp])
        run("COMMIT")
