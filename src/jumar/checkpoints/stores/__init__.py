"""Journal storage, as JSON Lines files or one SQLite database."""

from jumar.checkpoints.stores.lock import SessionBusy
from jumar.checkpoints.stores.store import Stored, StoreName
from jumar.checkpoints.stores.stores import Stores

__all__ = ["SessionBusy", "StoreName", "Stored", "Stores"]
