"""Restores that meet a full disk or a kill. `full_disks` needs a mount namespace of its own."""

import asyncio
import contextlib
import io
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jumar import Answer, JumarError, Session
from jumar.checkpoints.stores import JournalRepository
from jumar.frontends.cli.main import main
from jumar.session.controls import SessionControls
from support.history import bash
from support.runs import Harness, write
from support.trees import picture

TOP = Path(sys.argv[2])
PROJECT, STATE = TOP / "project", TOP / "state"
os.environ["JUMAR_HOME"] = str(STATE)
HARNESS = Harness(PROJECT, dict(os.environ), "none")
LARGE = os.urandom(200_000)


def turn(*steps, prompt="Go.", **options):
    return asyncio.run(HARNESS.run([*steps, "Done."], prompt, permission_mode="bypassPermissions", **options))


def jumar(*arguments, code=0):
    with contextlib.redirect_stdout(io.StringIO()) as said, contextlib.redirect_stderr(said):
        assert main([*map(str, arguments), "-y"]) == code, said.getvalue()
    return said.getvalue()


@contextlib.contextmanager
def full(disk, but_for=0):
    filler = disk / "node_modules/filler"
    filler.parent.mkdir(exist_ok=True)
    with contextlib.suppress(OSError):
        filler.write_bytes(bytes(9 << 20))
    os.truncate(filler, filler.stat().st_size - but_for)
    yield
    filler.unlink()
    filler.parent.rmdir()


def two_turns(second):
    """Returns the session's id, and the files after each turn."""
    first = turn(bash("echo first >first"), prompt="First.")
    before = picture(PROJECT)
    turn(bash(second), prompt="Second.", resume=first.id)
    return first.id, before, picture(PROJECT)


def full_disks():
    for disk in (PROJECT, STATE):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "none", disk], check=True)
    os.chdir(PROJECT)
    write(PROJECT, {"large": LARGE, "small": "old"})
    session, before, after = two_turns("rm large; mkdir large; echo new >small; touch added")

    with full(STATE, but_for=500_000):
        steps = [bash("rm small"), "Done."]
        refused = asyncio.run(HARNESS.run(steps, allowed_tools=["Bash"], approver=None, persist=False))
        assert "Undo could not restore small" in refused.results[0]
    with full(STATE):
        assert "Nothing was changed" in jumar("undo", code=2) and picture(PROJECT) == after
    with full(PROJECT):
        for _ in range(2):
            said = jumar("undo", code=1)
            assert 'Undo "Second."' in said and "unfinished: large" in said and "No space left" in said
        for other in (["redo"], ["rewind", 1]):
            assert f"Finish it with `jumar undo {session[:8]}`" in jumar(*other, code=2)
        with pytest.raises(JumarError, match="undo is unfinished"):
            turn(resume=session)
    said = jumar("undo")
    assert 'Undo "Second."' in said and "finishes the undo" in said and picture(PROJECT) == before

    checkpoint = JournalRepository(STATE).find(session).events
    jumar("redo")
    assert picture(PROJECT) == after

    # A rewind, as the terminal makes it. Another session is warned, and this one's next turn finishes it.
    async def rewind():
        async with Session(HARNESS.options(None, resume=session)) as resumed:
            history = await SessionControls(resumed).history()
            history.apply(await history.plan(checkpoint, conversation=False))

    with full(PROJECT), pytest.raises(JumarError, match=f"jumar rewind {session[:8]} {checkpoint} --files"):
        asyncio.run(rewind())
    assert "may be half restored" in turn().notices
    assert "interrupted rewind was finished" in turn(resume=session).notices and picture(PROJECT) == before

    # A review's Deny: first in the running turn, and then with no model.
    with contextlib.ExitStack() as stack:

        async def deny(_):
            stack.enter_context(full(PROJECT))
            return Answer(False)

        denied = turn(bash("rm large; touch added"), review=True, approver=deny)
        assert denied.report.reason == "harness_error" and "not all reverted: large" in denied.report.text
        assert "unfinished: large" in jumar("-p", "--resume", denied.id, code=1)
    assert "Rejected. Changes reverted" in jumar("-p", "--resume", denied.id, code=1)
    assert picture(PROJECT) == before

    turn(bash("rm large"), resume=session)
    with full(PROJECT):
        jumar("undo", code=1)
        assert "Not restored: large" in jumar("undo", "--skip-failed", code=1)
    assert not os.listdir(STATE / "restores")


def is_killed(arguments, step):
    """Run a command in a child that is killed just before its nth change of a file."""

    def kill_at_step(event, details):
        is_elsewhere = isinstance(details and details[0], str) and details[0].endswith(".live")
        is_change = event in ("os.remove", "os.rmdir", "os.rename", "os.chmod") and not is_elsewhere
        if is_change and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    steps = itertools.count()
    if (child := os.fork()) == 0:
        sys.addaudithook(kill_at_step)
        jumar(*arguments)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def kills():
    os.chdir(PROJECT)
    write(PROJECT, {"a": "a", "d/b": "b"})
    _, before, after = two_turns("rm -r a d; mkdir a; echo >d")
    for step in itertools.count():
        if not is_killed(["undo"], step):
            break
        said = jumar("undo")
        assert '"Second."' in said and "Conflict" not in said and picture(PROJECT) == before, (step, said)
        if step == 3:
            assert is_killed(["redo"], step)
        assert '"Second."' in jumar("redo") and picture(PROJECT) == after
    jumar("redo")
    assert step > 5

    paused = turn(bash("rm -r a d; mkdir d; touch a"), review=True, approver=None)
    assert is_killed(["answer", paused.id, "reject"], 3) and picture(PROJECT) != after
    assert "Rejected. Changes reverted." in jumar("-p", "--continue", code=1) and picture(PROJECT) == after


if __name__ == "__main__":
    PROJECT.mkdir(exist_ok=True)
    STATE.mkdir()
    {"full_disks": full_disks, "kills": kills}[sys.argv[1]]()
