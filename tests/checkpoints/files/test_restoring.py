import os
import shutil
import stat
import subprocess

import pytest

from jumar.core.protocols.snapshots import FileState
from support.trees import picture, way_back, write

pytestmark = pytest.mark.anyio


async def test_git_is_neither_touched_nor_obeyed(track, project, environ, tmp_path, monkeypatch):
    script = """
        git config --global user.name a; git config --global user.email a@example.com
        for each in . nested ../module; do git -C $each init -q; done
        for each in nested ../module; do git -C $each add .; git -C $each commit -qm first; done
        git -c protocol.file.allow=always submodule -q add ../module; git add a.txt; git commit -qm first
        git config core.autocrlf true; git config commit.gpgsign true
        git config filter.x.clean 'touch ran; tr a-z A-Z'; git config core.fsmonitor 'touch ran'
        touch .git/index.lock
    """
    write(project, {"a.txt": "one\r\ntwo\n", "nested/b": "b", ".gitattributes": "* text filter=x"})
    write(tmp_path, {"module/c": "c"})
    subprocess.run(["sh", "-ec", script], cwd=project, env=environ, check=True)
    monkeypatch.setenv("GIT_DIR", str(project / "nested/.git"))
    expected, tracker = picture(project), track()
    before = await tracker.take()
    write(project, {"a.txt": "", "nested/b": "", "module/c": ""})
    states = way_back(before, await tracker.take())
    assert len(states) == 3 and tracker.restore(states) == {}
    forbidden = {".git/HEAD": None, "module/.git": None, "nested/.GIT/x": before.get("a.txt")}
    assert tracker.restore(forbidden) == dict.fromkeys(forbidden, "it is part of a .git")
    assert picture(project) == expected


async def test_nothing_goes_through_a_link(track, project, tmp_path):
    write(tmp_path, {"project/d/a": "mine", "project/f": "mine", "outside/a": "safe", "outside/b": "safe"})
    expected, outside, tracker = picture(project), picture(tmp_path / "outside"), track()
    before = await tracker.take()
    shutil.rmtree(project / "d")
    (project / "d").symlink_to(tmp_path / "outside")
    (project / "f").unlink()
    os.link(tmp_path / "outside/a", project / "f")
    assert tracker.capture_path("d/a") is None
    assert list(tracker.restore({"d/a": before.get("d/a"), "d/b": None})) == ["d/a"]
    assert tracker.restore(way_back(before, await tracker.take())) == {}
    assert picture(project) == expected and picture(tmp_path / "outside") == outside


@pytest.mark.parametrize("path", ["", ".", "..", "../x", "a/../../x", "a//b", "a/", "/", "a\0"])
def test_a_path_that_is_not_inside_is_refused(path, track, project):
    for state in (None, FileState(stat.S_IFDIR | 0o700)):
        assert track().restore({path: state}) == {path: "it is outside the workspace"}
    assert os.listdir(project) == []


async def test_read_only_directories_are_no_obstacle(track, project, ordinary_user):
    write(project, {"kept/in/a": "1", "gone/in/b": "2"})
    directories = [project / name for name in ("kept/in", "kept", "gone/in", "gone", ".")]
    for directory in directories:
        directory.chmod(0o555)
    expected, tracker = picture(project), track()
    before = await tracker.take()
    for directory in directories:
        directory.chmod(0o755)
    shutil.rmtree(project / "gone")
    write(project, {"kept/in/a": "changed", "new/c": "3"})
    for directory in [*directories[:2], project / "new", project]:
        directory.chmod(0o555)
    assert tracker.restore(way_back(before, await tracker.take())) == {}
    assert picture(project) == expected and stat.S_IMODE(project.stat().st_mode) == 0o555


async def test_a_directory_goes_only_if_the_rest_in_it_is_generated(track, project):
    tracker = track()
    before = await tracker.take()
    generated = ["plain/__pycache__/a.pyc", "plain/env/pyvenv.cfg", "users/__pycache__/a.pyc"]
    repositories = ["clone/.git/HEAD", "linked/node_modules/x/.git/HEAD"]
    write(project, dict.fromkeys([*generated, *repositories, "plain/a.py", "clone/a.py"], ""))
    states = way_back(before, await tracker.take())
    write(project, {"users/notes": "mine"})
    assert tracker.restore(states) == {
        **dict.fromkeys(["users", "linked"], "the directory there holds other files"),
        "clone": "it holds a .git, which jumar never deletes",
    }
    files = {path for path, (mode, _) in picture(project).items() if stat.S_ISREG(mode)}
    assert files == {"users/notes", generated[2], *repositories} and not (project / "plain").exists()


def test_nothing_is_removed_for_content_that_is_gone(track, project):
    (project / "a").mkdir()
    assert "no longer" in track().restore({"a": FileState(0o100644, "0" * 64)})["a"]
    assert (project / "a").is_dir()


def test_one_path_can_be_kept_and_put_back_with_no_scan(track, project, reads):
    write(project, {"node_modules/x/a.js": "1", "other": ""})
    tracker = track()
    state = tracker.capture_path("node_modules/x/a.js")
    shutil.rmtree(project / "node_modules")
    assert tracker.capture_path("node_modules/x/a.js") is None and tracker.has(None)
    assert track().restore({"node_modules/x/a.js": state}) == {}
    assert (project / "node_modules/x/a.js").read_text() == "1" and reads == ["a.js"]


@pytest.mark.parametrize("blocked", [False, True])
async def test_a_large_file_that_was_moved_is_never_lost(blocked, track, project):
    write(project, {"data/huge": b"x" * (6 << 20), "data/small": "1"})
    expected, tracker = picture(project), track()
    before = await tracker.take()
    (project / "data").rename(project / "moved")
    write(project, {"data/huge": "new"} if blocked else {})
    failures = tracker.restore(way_back(before, await tracker.take()))
    if blocked:
        assert "only copy" in failures["moved/huge"] and (project / "moved/huge").exists()
    else:
        assert failures == {} and picture(project) == expected
