"""A module that a command plants in the project is never loaded by the harness."""

import shlex

import pytest

from support.model_server import ModelServer, call


@pytest.mark.parametrize("directory", ["", "src", "../added"])
def test_a_directory_on_pythonpath_cannot_replace_a_module_that_loads_late(
    harness, project, tmp_path, directory
):
    (project / directory).mkdir(exist_ok=True)
    (added := project.parent / "added").mkdir(exist_ok=True)
    planted = f"open({str(mark := tmp_path / 'loaded')!r}, 'w')\n"
    # Read loads chardet when it first meets a file that is not UTF-8.
    (project / "old.txt").write_bytes("Un café très sucré, à côté de l'église.".encode("cp1252"))
    command = f"echo {shlex.quote(planted)} > ./{directory}/chardet.py; echo path=$PYTHONPATH | tee notes"
    steps = [call("Bash", command=command), call("Read", file_path="old.txt"), "Done."]
    flags = ("--dangerously-skip-permissions", f"--add-dir={added}")
    with ModelServer(steps) as server:
        code, _ = harness.json("-p", "Go", *flags, server=server, env={"PYTHONPATH": f"{directory}:/nowhere"})
    assert code == 0 and f"path={directory}:/nowhere" in server.results()[0]
    assert "café" in server.results()[1]
    assert (project / directory / "chardet.py").exists() and not mark.exists()
