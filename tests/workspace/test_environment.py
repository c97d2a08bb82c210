"""A command sees the user's environment, so a test gives the result that it gives outside."""

import pytest

from jumar.testing import call
from jumar.workspace.default_policy import credential_paths
from support.runs import BACKENDS, SANDBOXES, needs, write

READ_BY_PROJECTS = (
    *("TERM", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "CI", "ENV", "TZ", "LC_ALL", "COLUMNS"),
    *("PAGER", "MANPAGER", "PYTHONUNBUFFERED"),
)


async def bash(harness, command):
    run = await harness.run([call("Bash", command=command), "Done."], permission_mode="bypassPermissions")
    return run.results[0]


@pytest.mark.parametrize("sandbox", BACKENDS)
async def test_what_a_project_may_read_is_neither_added_nor_changed(harness):
    names = {line.partition("=")[0] for line in (await bash(harness, "env")).splitlines()}
    assert "PATH" in names and not names & {*READ_BY_PROJECTS, "EDITOR", "VISUAL"}
    harness.environ |= dict.fromkeys(READ_BY_PROJECTS, "C")
    assert {f"{name}=C" for name in READ_BY_PROJECTS} <= set((await bash(harness, "env")).splitlines())


async def test_the_users_editor_is_not_waited_for(harness):
    harness.environ["EDITOR"] = "sleep 300"
    assert "No editor can run here" in await bash(harness, 'eval "$EDITOR"')


@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_the_runtime_directory_is_private_and_writable(harness, tmp_path):
    write(tmp_path, {"runtime/bus": ""})
    harness.environ["XDG_RUNTIME_DIR"] = str(tmp_path / "runtime")
    script = "(cd $XDG_RUNTIME_DIR && touch mine && test ! -e bus && stat -c %a .)"
    assert await bash(harness, script) == "700"


@needs("npm")
async def test_npm_test_reports_no_refused_connection(harness, project):
    write(project, {"package.json": '{"scripts": {"test": "sleep 1; echo passed"}}'})
    run = await harness.run([call("Bash", command="npm test"), "Done."], approver=None)
    assert "passed" in run.results[0] and "refused" not in run.results[0]


@pytest.mark.parametrize(
    ("name", "text", "hidden"),
    [
        (".npmrc", "fund=false\nsave-exact=true\n", False),
        (".npmrc", "_auth=dummy", True),
        (".npmrc", "registry=https://a.test/dummy/", True),
        (".npmrc", "_auth=dummy".encode("utf-16"), True),
        (".yarnrc.yml", "enableTelemetry: false\n", False),
        (".yarnrc.yml", "npmAuthToken: dummy\n", True),
    ],
)
def test_registry_settings_are_hidden_only_if_they_may_hold_a_credential(tmp_path, name, text, hidden):
    write(tmp_path, {name: text})
    assert (tmp_path / name in credential_paths(tmp_path, {})) == hidden
