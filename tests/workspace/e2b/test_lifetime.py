import asyncio
import subprocess
import sys

import pytest

from jumar.util.errors import ToolError, UsageError
from jumar.workspace.e2b import vm
from jumar.workspace.e2b.guest import tree as guest_tree
from support.runs import marked_sleep, running


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


def test_importing_does_not_load_the_sdk():
    code = "import sys, jumar.workspace.e2b; sys.exit('e2b' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], env={}).returncode == 0


@pytest.mark.parametrize(
    ("settings", "template", "message"),
    [
        ({"E2B_API_KEY": " "}, None, "Set E2B_API_KEY"),
        ({"E2B_API_KEY": "wrong"}, None, "refused the key"),
        ({}, "missing-one", "'missing-one' not found"),
    ],
)
async def test_a_bad_setting_names_its_fix(start, local, stand_in, settings, template, message):
    with pytest.raises(UsageError, match=message):
        await start(settings, template=template)
    assert not stand_in.created and not local.scratch.exists()


async def test_a_missing_extra_names_its_fix(start, monkeypatch):
    monkeypatch.setitem(sys.modules, "e2b", None)
    with pytest.raises(UsageError, match=r'pip install "\.\[e2b\]"'):
        await start()


async def test_an_error_while_opening_destroys_the_vm(start, stand_in, project, monkeypatch):
    monkeypatch.setattr(guest_tree, "MAX_ENTRIES", 1)
    (project / "a/b").mkdir(parents=True)
    with pytest.raises(UsageError, match="smaller directory"):
        await start()
    assert stand_in.created and not stand_in.alive


@pytest.mark.parametrize("requests", [1, 2, 4])
async def test_cancelling_the_opening_destroys_the_vm(start, stand_in, local, requests):
    if requests == 1:
        stand_in.may_answer.clear()
    opening = asyncio.ensure_future(start())
    await until(lambda: stand_in.created and len(stand_in.requests) >= requests)
    opening.cancel()
    await asyncio.sleep(0.01)
    stand_in.may_answer.set()
    with pytest.raises(asyncio.CancelledError):
        await opening
    assert not stand_in.alive and not local.scratch.exists()


async def test_closing_fetches_a_jobs_work_then_destroys_the_vm(workspace, stand_in, project, warnings):
    sleep = marked_sleep()
    await workspace.shell(f"touch made; {sleep}", print)
    await until(lambda: running(sleep))
    await workspace.aclose()
    assert (project / "made").exists() and not stand_in.alive and not workspace.scratch.exists()
    assert warnings == []


async def test_an_interrupt_does_not_wait_for_a_stuck_sync(workspace, stand_in, warnings):
    sleep = marked_sleep()

    async def session():
        try:
            hang = "echo 'import time; time.sleep(300)' >>/var/tmp/.jumar/guest/tree.py"
            await (await workspace.shell(f"{hang}; {sleep}", print)).wait()
        finally:
            await workspace.aclose()

    task = asyncio.ensure_future(session())
    await until(lambda: running(sleep))
    task.cancel()
    await until(task.done)
    assert task.cancelled() and not stand_in.alive and "before the last changes" in warnings[0]


async def test_the_vm_is_kept_alive_only_while_the_session_lives(start, stand_in, monkeypatch):
    monkeypatch.setattr(vm, "RENEW_SECONDS", 0.02)
    workspace = await start()
    [created] = stand_in.created
    deadline = created.deadline
    await until(lambda: created.deadline > deadline)
    await workspace.aclose()
    assert not [task for task in asyncio.all_tasks() if "_renew" in repr(task)]


@pytest.mark.parametrize("during_a_command", [True, False])
async def test_a_lost_vm_is_reported_and_then_replaced(workspace, run, stand_in, warnings, during_a_command):
    await run("echo kept >work; touch ~/installed")
    with pytest.raises(ToolError, match=r"VM was lost .* synced is safe"):
        if not during_a_command:
            stand_in.lose()
        process = await workspace.shell(marked_sleep(), print)
        stand_in.lose()
        await process.wait()
    assert not workspace.busy
    assert await run("test ! -e ~/installed && cat work") == "kept"
    assert "new E2B VM" in workspace.take_notices("", failed=False)[0] and "new E2B VM" in warnings[0]
    assert (len(stand_in.created), len(stand_in.alive)) == (2, 1)
