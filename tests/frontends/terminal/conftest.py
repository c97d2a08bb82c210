import pytest

from support.tmux import Tmux


@pytest.fixture
def tmux():
    with Tmux() as terminal:
        yield terminal
