import pytest

from jumar import Crew, Options
from jumar.checkpoints.stores import JournalRepository
from jumar.testing import ScriptedModel


@pytest.fixture
def crew_of(project, environ):
    """A crew in the test's project. `steps` is its model's script, which stays at hand as `crew.model`."""

    def make(agents, tasks, steps=None, options=None, **more):
        model = ScriptedModel(steps) if isinstance(steps, list) else steps
        options = Options(environ=environ, **(options or {}))
        crew = Crew(agents, tasks, **{"llm": model, "workspace": project, "options": options} | more)
        crew.model = model
        return crew

    return make


@pytest.fixture
def journal(tmp_path):
    def read(session_id, kind=object):
        return [
            event
            for event in JournalRepository(tmp_path / "state").read(session_id)
            if isinstance(event, kind)
        ]

    return read
