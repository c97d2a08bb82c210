import asyncio

import pytest

from jumar.frontends.cli.main import main


@pytest.fixture
def jumar_(project, environ, monkeypatch, capfd):
    monkeypatch.chdir(project)
    for name in ("HOME", "JUMAR_HOME"):
        monkeypatch.setenv(name, environ[name])

    async def run(*arguments, code=0):
        assert await asyncio.to_thread(main, [str(word) for word in arguments]) == code
        return "".join(capfd.readouterr())

    return run
