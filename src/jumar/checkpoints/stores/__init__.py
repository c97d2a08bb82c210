"""Journal storage, as JSON Lines files or one SQLite database."""

from jumar.checkpoints.stores.base import JournalSummary, StoreName
from jumar.checkpoints.stores.repository import JournalRepository, OpenJournal
from jumar.checkpoints.stores.session_lock import SessionBusy

__all__ = ["JournalRepository", "JournalSummary", "OpenJournal", "SessionBusy", "StoreName"]
