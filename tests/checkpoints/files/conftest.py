import pytest

from jumar.checkpoints.files import file_state as reading
from jumar.checkpoints.files.tracker import FileTracker
from support.ordinary_user import without_root_powers


@pytest.fixture
def shown():
    return []


@pytest.fixture
def store(tmp_path):
    return tmp_path / "state/snapshots/project.db"


@pytest.fixture
def track(project, store, shown):
    made = []

    def track(root=project, directories=(), store=store, skip=(), **options):
        show = lambda warning: shown.append(warning.text)  # noqa: E731
        made.append(FileTracker(root, directories, store, skip=skip, emit=show, **options))
        return made[-1]

    yield track
    for tracker in made:
        tracker.close()


@pytest.fixture(params=[True, False], ids=["watching", "scanning"])
def tracker(track, request):
    return track(watch=request.param)


@pytest.fixture
def settled(monkeypatch):
    """As if every file were old enough for its times to be trusted."""
    monkeypatch.setattr(reading, "SETTLED_NS", -(10**10))


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that get read."""
    names, read = [], reading.read

    def counting(directory, name, status):
        names.append(name)
        return read(directory, name, status)

    monkeypatch.setattr(reading, "read", counting)
    return names


@pytest.fixture
def ordinary_user():
    with without_root_powers():
        yield
