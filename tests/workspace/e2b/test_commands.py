import asyncio
import sys
import tracemalloc

import pytest

from jumar.core.protocols.workspace import ExitStatus, wait_and_stop
from jumar.util.errors import ToolError
from support.runs import marked_sleep, running


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.02)


async def test_a_script_runs_as_written(workspace, project):
    cases = {
        "printf 'a\\377b'; echo err >&2; exit 3": (b"a\xffberr\n", ExitStatus(3, (), str(project))),
        "cd /usr; false | cat": (b"", ExitStatus(0, (1, 0), "/usr")),
        "cat; yes | head -1; exec echo replaced": (b"y\nreplaced\n", ExitStatus(0)),
        "kill -9 $$": (b"", ExitStatus(137)),
        "wc -c <<'EOF'\n" + "é" * 150_000 + "\nEOF": (b"300001\n", ExitStatus(0, (), str(project))),
    }
    for script, expected in cases.items():
        output = bytearray()
        process = await workspace.shell(script, output.extend)
        ended = await process.wait()
        assert (output, ended) == expected
        assert not process.alive and not workspace.busy


async def test_bad_input_is_explained(workspace, project):
    with pytest.raises(ToolError, match="NUL"):
        await workspace.shell("echo \0", print)
    with pytest.raises(FileNotFoundError):
        await (await workspace.shell("true", print, cwd=project / "missing")).wait()


async def test_nothing_of_the_host_is_in_the_vm(workspace, run, stand_in, tmp_path):
    (tmp_path / "beside").write_text("x")
    seen = await run(f"env; test ! -e {tmp_path}/beside && {sys.executable} -c 'import pytest'")
    assert "GIVEN=yes" in seen and "HOME=/home/user" in seen and "PAGER=cat" in seen
    assert "OF_THE_HOST" not in seen and stand_in.env()["E2B_API_KEY"] not in seen
    assert (workspace.sandbox, workspace.environment["HOME"]) == ("e2b", "/home/user")
    [vm] = stand_in.created
    assert vm.request["allow_internet_access"] is False and vm.request["timeout"] <= 300
    output = bytearray()
    await (await workspace.shell(f"cat {tmp_path}/beside", output.extend, unconfined=True)).wait()
    assert output == b"x"


async def test_a_server_lives_on_until_stopped_and_its_work_comes_back(workspace, run, project):
    sleep, output = marked_sleep(), bytearray()
    script = f"(until [ -e go ]; do sleep 0.01; done; echo 1 >made; echo later; {sleep}) & echo now"
    process = await workspace.shell(script, output.extend)
    assert (await process.wait()).code == 0
    assert output == b"now\n" and process.alive and workspace.busy
    await run("touch go")
    await until(lambda: running(sleep) and output == b"now\nlater\n")
    await process.stop()
    assert not process.alive and not running(sleep) and (project / "made").exists()


async def test_stop_ends_every_descendant_and_no_other_process(workspace, project):
    doomed, spared = marked_sleep(), marked_sleep()
    await workspace.shell(spared, print)
    script = f"touch partial; trap '' TERM; (setsid {doomed} &); env -i {doomed} & {doomed}"
    process = await workspace.shell(script, print)
    await until(lambda: running(doomed) == 3)
    assert await wait_and_stop(process, 0.01) is None
    assert (running(doomed), running(spared)) == (0, 1) and (project / "partial").exists()
    await workspace.stop()
    assert not running(spared) and not workspace.busy


async def test_a_command_that_kills_its_parent_takes_nothing_else_down(workspace, run, stand_in):
    sleep = marked_sleep()
    assert (await (await workspace.shell(f"kill -9 $PPID; {sleep}", print)).wait()).code == 137
    assert await run("echo alive") == "alive"
    assert not running(sleep) and len(stand_in.created) == 1


async def test_much_output_takes_little_memory(workspace):
    sizes = []
    tracemalloc.start()
    try:
        await (await workspace.shell("yes | head -c 20000000", lambda data: sizes.append(len(data)))).wait()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(sizes) == 20_000_000 and peak < 15 << 20


async def test_a_fresh_view_shares_the_vm_and_ends_only_what_is_its_own(workspace, run, stand_in, tmp_path):
    ours, theirs, cache = marked_sleep(), marked_sleep(), tmp_path / "cache"
    await run(f"touch ~/installed; {ours} &")
    for _ in range(2):
        fresh = await workspace.isolated_view(cache)
        (fresh.scratch / "probe").write_text("in")
        script = f"cat ~/installed {fresh.scratch}/probe >{fresh.scratch}/result; ls {cache}; {theirs} &"
        assert await run(f"{script} touch {cache}/stale built", fresh) == ""
        assert (fresh.scratch / "result").read_text() == "in" and (fresh.root / "built").exists()
        await fresh.aclose()
        assert (running(ours), running(theirs)) == (1, 0) and not fresh.scratch.exists()
    assert len(stand_in.alive) == 1 and not cache.exists()
    await run(f"test ! -e {fresh.scratch}")
