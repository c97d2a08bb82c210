import pytest

from jumar.context.memory import Memory
from jumar.core.log import EventLog


class Nowhere:
    def append(self, event):
        pass

    def close(self):
        pass


@pytest.fixture
def shown():
    return []


@pytest.fixture
def open_memory(tmp_path, shown):
    def opened(project="one", agent="", environ=None):
        return Memory(tmp_path / "state", project, agent=agent, environ=environ or {}, emit=shown.append)

    return opened


@pytest.fixture
def memory(open_memory):
    return open_memory()


@pytest.fixture
def log():
    return EventLog(Nowhere())
