import subprocess
from contextlib import aclosing

import pytest

from jumar.core.protocols.workspace import wait_and_stop
from jumar.util.path_rules import PathRules
from jumar.workspace.backend_selection import open_workspace
from jumar.workspace.policy import PathAccess, SandboxPolicy
from jumar.workspace.setup import WorkspaceSetup
from support.packages import contents
from support.runs import write

CREDENTIALS = (".cargo/credentials.toml", ".npmrc", ".m2/settings.xml", ".cache/huggingface/token")


@pytest.fixture
def home(tmp_path, environ):
    return tmp_path / "home"


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "state/cache").mkdir(parents=True)
    return tmp_path / "state/cache"


@pytest.fixture
def outside(project, environ):
    """Runs a script as the user would, on the host."""

    def run(script, cwd=project):
        done = subprocess.run(["bash", "-ec", script], cwd=cwd, env=environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def inside(project, home, cache, environ, sandbox):
    """Runs a script in a new session, which may change nothing in the home directory outside `changes`."""

    async def run(script, cache=cache, *, ports=(), changes=None, unreadable=()):
        def unchanged():
            files = contents(home).items()
            return {path: data for path, data in files if not (changes and path.is_relative_to(changes))}

        write(home, {name: "#hush" for name in CREDENTIALS if not (home / name).exists()})
        rules = dict.fromkeys([cache.parent, *(home / name for name in CREDENTIALS)], PathAccess.HIDDEN)
        policy = SandboxPolicy(project, rules, host_ports=ports, unreadable=PathRules(unreadable))
        before, output = unchanged(), bytearray()
        setup = WorkspaceSetup(cache=cache, emit=pytest.fail)
        async with aclosing(await open_workspace(policy, sandbox, environ, print, setup)) as workspace:
            if workspace.sandbox == "none":
                pytest.skip("no sandbox works here")
            end = await wait_and_stop(await workspace.shell(f"set -e; {script}", output.extend), 120)
        assert end and end.code == 0, output.decode()
        assert unchanged() == before
        assert not any(b"hush" in data for data in contents(cache).values() if len(data) < 10)
        return output.decode()

    return run
