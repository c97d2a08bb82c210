"""A write that lands just as jumar replaces or deletes the file is kept."""

import os
import threading

import pytest

from jumar.util import files
from jumar.util.concurrent_writes import ChangedMeanwhile


def replace(path, data, prepare=None):
    with files.open_dir(str(path.parent)) as directory:
        files.replace_file_at(directory, path.name, data, lambda content: content == b"old\n", prepare)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "file").write_bytes(b"old\n")
    return tmp_path / "file"


@pytest.mark.parametrize("by_rename", [False, True])
def test_a_save_while_the_new_file_is_written(path, by_rename):
    def save(_):
        target = path.with_name("draft") if by_rename else path
        target.write_bytes(b"theirs\n")
        target.replace(path)

    with pytest.raises(ChangedMeanwhile):
        replace(path, b"ours\n", save)
    assert (os.listdir(path.parent), path.read_bytes()) == (["file"], b"theirs\n")


@pytest.mark.parametrize("data", [b"ours\n", None])
def test_a_writer_that_opened_the_file_before(path, data, monkeypatch):
    monkeypatch.setattr("jumar.util.concurrent_writes._MAX_WAIT_SECONDS", 30)
    theirs = open(path, "ab")  # noqa: SIM115

    def write_once_it_is_replaced():
        while os.fstat(theirs.fileno()).st_nlink:
            pass
        with theirs:
            theirs.write(b"theirs\n")

    threading.Thread(target=write_once_it_is_replaced, daemon=True).start()
    with pytest.raises(ChangedMeanwhile):
        replace(path, data)
    assert path.read_bytes() == b"old\ntheirs\n"


def test_an_untouched_file_is_replaced(path):
    files.write_atomic(path, b"ours\n", expected=b"old\n")
    assert path.read_bytes() == b"ours\n"
