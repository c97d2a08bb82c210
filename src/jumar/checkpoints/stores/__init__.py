"""Journal storage, as JSON Lines files or one SQLite database."""

from jumar.checkpoints.stores.base import JournalSummary, StoreName
from jumar.checkpoints.stores.lock import SessionBusy
from jumar.checkpoints.stores.repository import JournalRepository, OpenJournal

__all__ = ["JournalRepository", "JournalSummary", "OpenJournal", "SessionBusy", "StoreName"]
