"""Journal storage, as JSON Lines files or one SQLite database."""

from jumar.checkpoints.stores.base import JournalSummary, StoreName
from jumar.checkpoints.stores.lock import SessionBusy
from jumar.checkpoints.stores.repository import JournalRepository

__all__ = ["JournalRepository", "JournalSummary", "SessionBusy", "StoreName"]
