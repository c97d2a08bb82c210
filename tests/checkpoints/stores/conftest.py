import contextlib

import pytest

from jumar.checkpoints.stores import JournalRepository
from jumar.core.log import EventLog


@pytest.fixture(params=["json", "sqlite"])
def store(request):
    return request.param


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state ?#%é"  # none of these may mean anything to SQLite


@pytest.fixture
def stores(state):
    return JournalRepository(state)


@pytest.fixture
def keep(stores):
    """Store a closed session, and give its events."""

    def keep(store, id, *events, workspace="/project"):
        with contextlib.closing(stores.create(store, id, workspace)) as journal:
            log = EventLog(journal)
            return [log.record(event) for event in events]

    return keep
