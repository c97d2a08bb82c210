import pytest

from support.permission_gate import GateHarness


@pytest.fixture
def make_gate(workspace, tmp_path):
    return lambda *mode, **options: GateHarness(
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
