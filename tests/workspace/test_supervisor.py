"""Starting a command, on each kind of Python."""

import errno
import os
import signal
import sys

import pytest

from jumar.workspace.supervisor import spawn

REPORT = 'import os; print(os.getsid(0) == os.getpid(), os.environ["A"])'


@pytest.fixture(params=["posix_spawn with setsid", "without"], autouse=True)
def kind_of_python(request, monkeypatch):
    def unavailable(*_, **__):
        raise NotImplementedError("posix_spawn: setsid unavailable on this platform")

    if request.param == "without":
        monkeypatch.setattr(os, "posix_spawn", unavailable)


def test_a_command_gets_its_own_session_its_output_and_the_default_signals(tmp_path):
    argv = [os.fsencode(word) for word in (sys.executable, "-c", REPORT)]
    with open(tmp_path / "out", "wb") as out:
        os.waitpid(spawn(argv[0], argv, {b"A": b"given"}, {out.fileno(): 1}), 0)
    assert (tmp_path / "out").read_text() == "True given\n"
    # Python ignores SIGPIPE, as a reaper does.
    _, status = os.waitpid(spawn(b"/bin/sh", [b"sh", b"-c", b"kill -PIPE $$"], {}, {}), 0)
    assert os.waitstatus_to_exitcode(status) == -signal.SIGPIPE


def test_a_program_that_cannot_start_gives_its_cause(tmp_path):
    with pytest.raises(OSError) as raised:
        spawn(os.fsencode(tmp_path / "absent"), [b"absent"], {}, {})
    assert raised.value.errno == errno.ENOENT
