import os
import signal
import subprocess
import sys
import time
from random import Random

import pytest

from jumar.core.protocols.snapshots import FileState
from jumar.util import files, overwrite
from support.trees import picture, picture_of, write

pytestmark = pytest.mark.anyio

SNAPSHOTTING = """
import asyncio, itertools, os, sys
from pathlib import Path
from jumar.checkpoints.files.tracker import FileTracker

async def main(root, store):
    tracker = FileTracker(root, [], store, skip=[], emit=sys.exit)
    for n in itertools.count():
        (root / str(n % 3)).write_bytes(os.urandom(100_000))
        os.write(1, (await tracker.take()).get(str(n % 3)).digest.encode() + b"\\n")

asyncio.run(main(*map(Path, sys.argv[1:])))
"""
WRITING = """
import itertools, sys
from pathlib import Path
from jumar.util.files import write_atomic

for data in itertools.cycle([b"a" * 2_000_000, b"b" * 3_000_000]):
    write_atomic(Path(sys.argv[1]), data)
    print(flush=True)
"""


def start(program, environ, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environ, stdout=pipe, stderr=pipe, text=True, start_new_session=True)


async def test_what_was_taken_survives_a_kill_of_processes_that_share_a_store(
    track, tmp_path, store, environ
):
    roots = [tmp_path / f"root{n}" for n in range(4)]
    for root in roots:
        root.mkdir()
    processes = [start(SNAPSHOTTING, environ, root, store) for root in roots]
    digests = []
    for process in processes:
        digests.append(process.stdout.readline().strip())
        time.sleep(Random(len(digests)).random() / 50)
        process.kill()
        with process:
            digests += process.stdout.read().split()
            assert process.stderr.read() == ""
    tracker = track(roots[0])
    states = [FileState(0o100644, digest) for digest in digests]
    assert {len(tracker.content(state)) for state in states} == {100_000}
    assert picture_of(tracker, await tracker.take()) == picture(roots[0])
    tracker.close()
    # The dead hold nothing back.
    write(roots[0], {"0": "new"})
    track(roots[0], quota_mib=0).capture_path("0")
    assert not any(map(track().has, states))


@pytest.mark.parametrize("hard_linked", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_a_kill_leaves_no_half_written_file(seed, hard_linked, project, environ):
    write(project, {"file": ""})
    if hard_linked:
        os.link(project / "file", project.parent / "twin")
    with start(WRITING, environ, project / "file") as process:
        process.stdout.readline()
        time.sleep(Random(seed).random() / 30)
        os.killpg(process.pid, signal.SIGKILL)
        process.stderr.read()  # Until whatever it started has ended too.
    assert (project / "file").read_bytes() in (b"a" * 2_000_000, b"b" * 3_000_000)


def test_input_that_was_cut_short_is_not_written(project):
    write(project, {"file": "old"})
    with (project / "file").open("r+b") as file:
        command = [sys.executable, "-I", overwrite.__file__, str(file.fileno()), "10"]
        assert subprocess.run(command, input=b"half", pass_fds=[file.fileno()]).returncode
    assert (project / "file").read_text() == "old"


@pytest.mark.parametrize("unnamed", [True, False])
def test_a_file_has_no_name_until_it_is_whole(unnamed, project, monkeypatch):
    if not unnamed:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    elif not hasattr(os, "O_TMPFILE"):
        pytest.skip("needs O_TMPFILE")
    seen = []
    with files.open_dir(str(project)) as directory:
        files.write_file_at(directory, "file", b"new", lambda _: seen.extend(os.listdir(project)))
    assert [files.is_leftover_temp_file(name) for name in seen] == ([] if unnamed else [True])
    assert os.listdir(project) == ["file"] and (project / "file").read_text() == "new"
