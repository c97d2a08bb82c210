import os

import pytest

from jumar.checkpoints.files.tracker import FileTracker
from jumar.checkpoints.workspace_copy import copy_tracked_files, merge_changes
from jumar.util.errors import ToolError
from support.runs import write

LINES = "1\n2\n3\n4\n"


class Project:
    """A workspace in which `locked` may not be written, and its copy."""

    def __init__(self, tmp_path):
        self.root, self.copy = tmp_path / "project", tmp_path / "copy"
        (tmp_path / "state").mkdir(parents=True)
        self.trackers = [
            FileTracker(root, (), tmp_path / "state/store.db", skip=(), emit=print, watch=False)
            for root in (self.root, self.copy)
        ]

    def resolve(self, path):
        return (self.root / path).resolve()

    def can_read(self, path):
        return path.name != "secret"

    def check_write(self, path):
        if path.name == "locked":
            raise ToolError("Locked.")

    def write(self, path, data):
        path.write_bytes(data)

    async def make_copy(self):
        now = await self.trackers[0].take()
        copy_tracked_files(self, now.entries(), now.left_out, self.copy)
        self.base = await self.trackers[1].take()

    async def merge(self, **options):
        original, copy = self.trackers
        deltas = self.base.deltas(await copy.take(thorough=True))
        return merge_changes(deltas, copy, self, original, await original.take(thorough=True), **options)


@pytest.fixture
def pair(tmp_path):
    pair = Project(tmp_path / "pair")
    write(pair.root, {"text": LINES, "secret": "s", "node_modules/dep/index.js": ""})
    yield pair
    for tracker in pair.trackers:
        tracker.close()


async def test_a_copy_links_dependencies_and_has_no_link_back_into_the_project(pair):
    (pair.root / "absolute").symlink_to(pair.root / "text")
    await pair.make_copy()
    assert sorted(os.listdir(pair.copy)) == ["absolute", "node_modules", "text"]
    assert (pair.copy / "absolute").resolve() == pair.copy / "text"
    assert (pair.copy / "node_modules").resolve() == pair.root / "node_modules"


@pytest.mark.parametrize("all_or_nothing", [False, True])
@pytest.mark.parametrize("new_mode", [False, True])
async def test_text_changed_on_both_sides_merges_unless_its_mode_changed(pair, all_or_nothing, new_mode):
    await pair.make_copy()
    write(pair.root, {"text": LINES.replace("1", "user")})
    write(pair.copy, {"text": LINES.replace("4", "agent"), "new": "x"})
    if new_mode:
        (pair.copy / "text").chmod(0o755)
    refused = await pair.merge(all_or_nothing=all_or_nothing)
    assert refused == ({"text": "it conflicts with a change made meanwhile"} if new_mode else {})
    assert (pair.root / "text").read_text() == ("user\n2\n3\n4\n" if new_mode else "user\n2\n3\nagent\n")
    assert (pair.root / "new").exists() != (new_mode and all_or_nothing)


async def test_the_workspace_and_its_rules_can_refuse_a_path(pair):
    await pair.make_copy()
    write(pair.copy, {"locked": "x", "asks": "x", "free": "x"})
    refused = await pair.merge(all_or_nothing=False, needs_approval=lambda path: path.name == "asks")
    assert refused == {"locked": "it may not be written", "asks": "changing it needs approval"}
    assert [name for name in ("locked", "asks", "free") if (pair.root / name).exists()] == ["free"]


async def test_a_write_that_fails_half_way_is_rolled_back(pair):
    def fail(path, data):
        raise ToolError("The disk is full.")

    await pair.make_copy()
    write(pair.root, {"text": LINES.replace("1", "user")})
    write(pair.copy, {"text": LINES.replace("4", "agent"), "new": "x"})
    pair.write = fail
    assert await pair.merge(all_or_nothing=True) == {"text": "The disk is full."}
    assert not (pair.root / "new").exists()
