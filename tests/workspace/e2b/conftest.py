import pytest

from jumar.core.types.progress import WarningMessage
from jumar.util.patterns import PathPatterns
from jumar.workspace.backend_selection import open_workspace
from jumar.workspace.e2b import open_e2b
from jumar.workspace.policy import PathAccess, SandboxPolicy
from support.e2b_stand_in import StandIn


@pytest.fixture
def stand_in():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def warnings():
    return []


@pytest.fixture
async def local(project, environ):
    protected = PathPatterns(["locked/**", ".git/hooks/**", ".claude/settings.json"])
    policy = SandboxPolicy(
        project, {project / ".env": PathAccess.HIDDEN, project / "vault": PathAccess.HIDDEN}, protected
    )
    local = await open_workspace(policy, "none", environ | {"OF_THE_HOST": "1"}, print)
    yield local
    await local.aclose()


@pytest.fixture
def start(local, environ, stand_in, warnings):
    def show(progress):
        if isinstance(progress, WarningMessage):
            warnings.append(progress.text)

    def start(settings=None, **options):
        return open_e2b(local, environ | stand_in.env() | (settings or {}), show, **options)

    return start


@pytest.fixture
async def workspace(start):
    workspace = await start(env={"GIVEN": "yes"})
    yield workspace
    await workspace.aclose()


@pytest.fixture
def run(workspace):
    async def run(script, where=workspace):
        output = bytearray()
        ended = await (await where.shell(script, output.extend)).wait()
        assert ended.code == 0, output
        return output.decode(errors="surrogateescape").strip()

    return run
