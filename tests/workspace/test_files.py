"""The files' half of the workspace contract. tools/test_bash.py has the other."""

import os
import resource
import signal

import pytest

from jumar.core.protocols.workspace import wait_and_stop
from jumar.util.errors import AccessDenied, ToolError
from support.runs import CONTRACT

everywhere = pytest.mark.parametrize("sandbox", CONTRACT)


@everywhere
async def test_commands_and_file_tools_see_the_same_files(workspace, project):
    workspace.write(project / "in/put", b"a")
    workspace.write(project / "doomed", b"")
    script = "tr a b < in/put > output; chmod +x output; ln -s output link; rm doomed"
    assert (await wait_and_stop(await workspace.shell(script, print), 60)).code == 0
    with workspace.open(workspace.resolve("link")) as file:
        assert file.read() == b"b"
    assert workspace.stat(project / "output").st_mode & 0o100 and not (project / "doomed").exists()


async def test_a_write_keeps_mode_symlink_and_hard_link(workspace, project):
    (project / "run.sh").write_text("old")
    (project / "run.sh").chmod(0o750)
    (project / "link").symlink_to("run.sh")
    workspace.write(workspace.resolve("link"), b"new")
    assert (project / "link").is_symlink() and (project / "run.sh").stat().st_mode & 0o777 == 0o750
    os.link(project / "run.sh", project / "twin")
    workspace.write(project / "twin", b"x")
    assert (project / "run.sh").read_text() == "x"


@pytest.mark.parametrize("hard_linked", [False, True])
async def test_a_write_that_fails_midway_leaves_the_old_content(workspace, project, hard_linked):
    (project / "file").write_text("old")
    if hard_linked:
        os.link(project / "file", project.parent / "twin")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            workspace.write(project / "file", b"x" * 5000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (project / "file").read_text() == "old" and os.listdir(project) == ["file"]


@everywhere
async def test_permission_is_checked_on_the_real_path(workspace, project, tmp_path):
    (tmp_path / "outside").write_text("old")
    (tmp_path / "state/secret").write_text("x")
    (project / "out").symlink_to(tmp_path / "outside")
    (project / "in").symlink_to(tmp_path / "state/secret")
    with pytest.raises(AccessDenied, match="outside"):
        workspace.write(workspace.resolve("out"), b"new")
    for hidden in ("in", "/proc/self/environ"):
        with pytest.raises(AccessDenied, match="hidden"):
            workspace.open(workspace.resolve(hidden))


async def test_a_directory_swapped_for_a_link_after_resolving_is_not_followed(workspace, project, tmp_path):
    path = workspace.resolve("sub/file")
    (project / "sub").symlink_to(tmp_path / "home")
    with pytest.raises(OSError):
        workspace.write(path, b"x")
    assert not os.listdir(tmp_path / "home")


async def test_only_regular_files_open(workspace, project):
    os.mkfifo(project / "pipe")
    with pytest.raises(ToolError, match="not a regular file"):
        workspace.open(project / "pipe")
    with pytest.raises(ToolError, match="is a directory"):
        workspace.write(project, b"")
