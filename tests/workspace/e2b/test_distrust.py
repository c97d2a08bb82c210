"""Batches that no honest VM would send."""

import zlib

import pytest

from jumar.util.errors import ToolError
from jumar.workspace.e2b.guest import batches
from jumar.workspace.e2b.guest.batches import SyncChange, pack, unpack
from jumar.workspace.e2b.synced_directory import SyncedDirectory, SyncProblem
from support.runs import tree


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "a//b", ".", "", "a\0"])
def test_a_name_must_be_inside(name):
    with pytest.raises(ValueError, match="not inside"):
        unpack(next(pack([SyncChange("/p", name, "file")])))


@pytest.mark.parametrize(
    "batch",
    [
        b'["/p", "a", "device", 0, 0, 0]\n',
        b'["/p", "a", "file", 0, 0, 9]\nshort',
        b'["/p", "a", "file", 0, 0, -1]\n',
        b'["/p", 1, "file", 0, 0, 0]\n',
        b"no line",
    ],
)
def test_a_malformed_batch_is_refused(batch):
    with pytest.raises(ValueError):
        unpack(zlib.compress(batch))


def test_a_batch_is_not_inflated_past_the_limit(monkeypatch):
    packed = next(pack([SyncChange("/p", "a", "file", data=bytes(5000))]))
    monkeypatch.setattr(batches, "MAX_BATCH_BYTES", 1000)
    with pytest.raises(ValueError, match="oversized"):
        unpack(packed)


async def test_only_what_was_sent_is_deleted_and_no_link_is_entered(local, project, tmp_path):
    def land(name, kind, data=b""):
        return directory.apply(SyncChange(str(project), name, kind, 0o644, 0, data))

    directory = SyncedDirectory(project, local)
    (tmp_path / "outside").mkdir()
    for name in ("unsent", ".env"):
        (project / name).write_text("mine")
        assert land(name, "gone") is None and (project / name).exists()
    assert land("door", "link", bytes(tmp_path / "outside")) is None
    assert land("door/x", "file") == (SyncProblem.LEFT, "door/x")
    assert land(".git", "file", b"gitdir: elsewhere") == (SyncProblem.REFUSED, ".git")
    assert land("bad", "link", b"a\0b")[0] is SyncProblem.FAILED
    assert tree(tmp_path / "outside") == {} and set(tree(project)) == {"unsent", ".env", "door"}


@pytest.mark.parametrize("forged", ["root, '../escaped'", "root + '/..', 'escaped'"])
async def test_a_vm_that_reaches_outside_is_given_up(workspace, project, tmp_path, stand_in, forged):
    script = f"""cat >>/var/tmp/.jumar/guest/tree.py <<'EOF'
root = {str(project)!r}
SyncTree.changes = lambda _: [SyncChange({forged}, FILE)]
EOF"""
    with pytest.raises(ToolError, match=r"destroyed for sending .* the workspace"):
        await (await workspace.shell(script, print)).wait()
    await workspace.aclose()
    assert not (tmp_path / "escaped").exists() and not stand_in.alive
