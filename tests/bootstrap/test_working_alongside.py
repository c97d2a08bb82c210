"""The user saves a hidden file, or suspends jumar, while a session runs commands."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from jumar import events
from jumar.testing import call
from support.runs import eventually, needs_bubblewrap, tree, write

SECRET = "hunter2-secret"
PRINT_FOREVER = "while :; do cat .env; sleep 0.002; done"


def save_with_sed(project):
    subprocess.run(["sed", "-i", "s/old/new/", ".env"], cwd=project, check=True)


def assert_nowhere(run, state):
    assert SECRET not in repr(run.events) + repr(run.model.requests)
    # Snapshots have their own tests.
    stored = {name: data for name, data in tree(state).items() if data and "snapshots" not in name}
    assert stored and not [name for name, data in stored.items() if SECRET.encode() in data]


@pytest.mark.parametrize(
    "sandbox", [pytest.param(name, marks=needs_bubblewrap) for name in ("bubblewrap", "e2b")]
)
async def test_a_job_never_shows_a_denied_file_that_the_user_saves(harness, project, tmp_path, sandbox):
    write(project, {".env": f"old {SECRET}\n" * 3000})  # enough to be saved to a file

    def user_saves(_):
        save_with_sed(project)
        time.sleep(0.1)  # jumar is busy, and the job is not
        write(project, {".env~": SECRET})
        return call("Bash", command="grep -rs hunter .; echo ran")

    steps = [
        call("Bash", command=f'eval "$(echo {PRINT_FOREVER!r})"', run_in_background=True),
        user_saves,
        call("TaskOutput", task_id="job1"),
        call("Read", file_path=".env~"),
        "Done.",
    ]
    run = await harness.run(steps, disallowed_tools=["Read(.env)"])
    assert_nowhere(run, tmp_path / "state")
    assert run.results[1].startswith("ran") and (project / ".env").read_text().startswith("new")
    if sandbox == "bubblewrap":
        assert "were stopped" in run.results[1] and "output withheld" in run.results[2]
        assert "were stopped" in run.notices
    else:
        assert "job1: running" in run.results[2]


@needs_bubblewrap
async def test_a_check_that_could_read_the_file_is_not_believed_and_runs_again(harness, project, tmp_path):
    report = '<testsuite><testcase name="a"><failure message="%s"/></testcase></testsuite>'
    script = (
        "[ -e started ] && exit; touch started; until key=$(cat .env 2>/dev/null); do sleep 0.01; done; "
        f"printf '{report}' \"$key\" | tee junit.xml; exit 1"
    )
    write(project, {".env": f"old {SECRET}", "check.sh": script})
    user = threading.Thread(
        target=lambda: eventually((project / "started").exists) and save_with_sed(project)
    )
    user.start()
    run = await harness.run(["Done."], check="sh check.sh", disallowed_tools=["Read(.env)"])
    user.join()
    assert_nowhere(run, tmp_path / "state")
    assert {event.run.exit_code for event in run.of(events.CheckRan)} == {0} and "were stopped" in run.notices


SUSPENDED = """
import os, jumar
from jumar.testing import ScriptedModel, call
command = f"sleep 0.1; kill -STOP {os.getpid()}; echo finished; touch done"
model = ScriptedModel([call("Bash", command=command, timeout=1000), "Done."])
options = jumar.Options(model=model, sandbox="none", permission_mode="bypassPermissions")
async def main():
    async with jumar.Session(options) as session:
        await session.run("Go.")
__import__("asyncio").run(main())
print(model.requests[-1].messages[-1].parts[0].text)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_command_that_finished_while_jumar_was_suspended_gives_its_result(project, environ):
    argv = [sys.executable, "-P", "-c", SUSPENDED]
    with subprocess.Popen(argv, cwd=project, env=environ, stdout=subprocess.PIPE, text=True) as process:
        try:
            eventually((project / "done").exists)
            eventually(lambda: ") T " in Path(f"/proc/{process.pid}/stat").read_text())
            time.sleep(1.1)
        finally:
            process.send_signal(signal.SIGCONT)
        assert process.communicate(timeout=60)[0] == "finished\n"
