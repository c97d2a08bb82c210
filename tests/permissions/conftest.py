import pytest

from support.permission_gate import Desk


@pytest.fixture
def desk(workspace, tmp_path):
    return lambda *mode, **options: Desk(
        options.pop("workspace", workspace), tmp_path / "home", *mode, **options
    )


@pytest.fixture
def leaky(workspace):
    """The workspace, as a backend that cannot hide .env would give it."""

    class Leaky:
        exposed = (workspace.root / ".env",)

        def __getattr__(self, name):
            return getattr(workspace, name)

    return Leaky()
