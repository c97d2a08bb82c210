"""A module that a command plants in the project is never loaded by the harness."""

import shlex

import pytest

from support.model_server import ModelServer, call


@pytest.mark.parametrize("folder", ["", "src", "../added"])
def test_a_folder_on_pythonpath_cannot_replace_a_module_that_loads_late(
    harness, project, tmp_path, directory
):
    (project / directory).mkdir(exist_ok=True)
    (added := project.parent / "added").mkdir(exist_ok=True)
    planted = f"open({str(mark := tmp_path / 'loaded')!r}, 'w')\n"
    # The closing report loads difflib, to count the lines that changed.
    command = f"echo {shlex.quote(planted)} > ./{directory}/difflib.py; echo path=$PYTHONPATH | tee notes"
    steps = [call("Bash", command=command), "Done."]
    flags = ("--dangerously-skip-permissions", f"--add-dir={added}")
    with ModelServer(steps) as server:
        code, _ = harness.json("-p", "Go", *flags, server=server, env={"PYTHONPATH": f"{directory}:/nowhere"})
    assert code == 0 and f"path={directory}:/nowhere" in server.results()[-1]
    assert (project / directory / "difflib.py").exists() and not mark.exists()
