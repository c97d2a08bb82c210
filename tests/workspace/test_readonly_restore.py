"""The guard that reverts changes to read-only paths."""

import shutil

import pytest

from jumar.workspace.readonly_restore import ReadOnlyGuard
from support.runs import write

LARGE = b"x" * ((5 << 20) + 1)


@pytest.fixture
def guard(tmp_path):
    (tmp_path / "small").write_text("before")
    (tmp_path / "large").write_bytes(LARGE)
    guard = ReadOnlyGuard(None)
    guard.record([str(tmp_path / "small"), str(tmp_path / "large")])
    return guard


def test_an_untouched_large_file_is_not_reported_when_another_changes(guard, tmp_path):
    (tmp_path / "small").write_text("after")
    assert guard.revert_changes() == [str(tmp_path / "small")]
    assert (tmp_path / "small").read_text() == "before"
    assert (tmp_path / "large").read_bytes() == LARGE


def test_a_changed_large_file_is_reported_and_left_as_it_is(guard, tmp_path):
    (tmp_path / "large").write_bytes(LARGE + b"more")
    [report] = guard.revert_changes()
    assert report.startswith(f"{tmp_path / 'large'} (which could NOT be put back: it is too large")
    assert (tmp_path / "large").read_bytes() == LARGE + b"more"


def test_each_version_that_is_removed_is_kept_or_said_to_be_lost(tmp_path):
    guard = ReadOnlyGuard(tmp_path / "kept")
    guard.record([str(tmp_path / "data")])
    write(tmp_path, {"data/large": LARGE, "data/a/same": "one", "data/b/same": "two"})
    guard.revert_changes()
    assert not (tmp_path / "data").exists()
    assert {path.read_bytes() for path in (tmp_path / "kept").iterdir()} == {LARGE, b"one", b"two"}

    shutil.rmtree(tmp_path / "kept")
    write(tmp_path, {"kept": "not a directory", "data": "mine"})
    [report] = guard.revert_changes()
    assert "NO copy could be kept" in report
