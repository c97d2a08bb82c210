import asyncio
import contextlib
import os
import signal
import stat
import sys
from pathlib import Path

import httpx2
import pytest

from jumar.core.protocols.model import Request
from jumar.core.types.messages import Message, Text
from jumar.core.types.progress import TextDelta
from jumar.models.local.serve import usable_cores
from jumar.util.errors import ModelError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

HARNESS = """
import asyncio, pathlib, sys
from jumar.models.local import open_local

def show(progress):
    if progress.done:
        print(flush=True)

async def main():
    cache = pathlib.Path(sys.argv[2])
    model = await open_local(sys.argv[1], cache=cache, emit=show, confirm=None, environ={})
    print(flush=True)
    await asyncio.sleep(60)

asyncio.run(main())
"""


def processes():
    """The parent and command line of each that runs."""
    found = {}
    for directory in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if command := (directory / "cmdline").read_bytes():
                parent = (directory / "stat").read_bytes().rpartition(b")")[2].split()[1]
                found[int(directory.name)] = int(parent), os.fsdecode(command).split("\0")[:-1]
    return found


def engine_of(harness):
    """The watcher, the worker and their directory."""
    running = processes()
    (watcher,) = (p for p, (up, argv) in running.items() if up == harness and "jumar-engine" in argv[-1])
    (worker,) = (pid for pid, (parent, _) in running.items() if parent == watcher)
    return watcher, worker, Path(running[watcher][1][-1])


@pytest.mark.parametrize("doing", ["serving", "converting"])
async def test_nothing_outlives_a_killed_harness(wide_checkpoint, tiny_gguf, tmp_path, doing):
    source = tiny_gguf if doing == "serving" else wide_checkpoint
    harness = await asyncio.create_subprocess_exec(
        sys.executable, "-c", HARNESS, source, tmp_path, stdout=asyncio.subprocess.PIPE, env={}
    )
    try:
        assert await harness.stdout.readline()
        *pids, directory = engine_of(harness.pid)
    finally:
        harness.kill()
        await harness.communicate()
    async with asyncio.timeout(5):
        while processes().keys() & pids:
            await asyncio.sleep(0.05)
    assert not directory.exists()
    assert list(tmp_path.glob("[!.]*")) == []


async def test_a_native_crash_is_an_error_and_the_next_reply_works(user, tiny_gguf):
    model = await user.open(tiny_gguf)
    doomed = [engine_of(os.getpid())[1]]
    chat = [Message("user", (Text("Tell a long story."),))]

    def crash_once(progress):
        if isinstance(progress, TextDelta) and doomed:
            os.kill(doomed.pop(), signal.SIGSEGV)

    with pytest.raises(ModelError, match="Segmentation fault"):
        await model.reply(Request("", chat, temperature=0, max_output_tokens=900), crash_once)
    assert (await model.reply(Request("", chat, max_output_tokens=2), user.show)).usage.output == 2


async def test_a_cancelled_load_leaves_no_process(user, smol):
    loading = asyncio.create_task(user.open(smol[0]))
    async with asyncio.timeout(30):
        while True:
            await asyncio.sleep(0.01)
            with contextlib.suppress(ValueError):
                *pids, directory = engine_of(os.getpid())
                break
    loading.cancel()
    await asyncio.wait([loading], timeout=30)
    assert loading.cancelled() and not processes().keys() & pids and not directory.exists()


async def test_the_engine_is_private(user, tiny_gguf, tmp_path, monkeypatch):
    for name in ("msgspec", "xllamacpp", "sitecustomize"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported from the project')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])
    user.environ |= {"PYTHONPATH": ".", "OPENAI_API_KEY": "dummy"}
    model = await user.open(tiny_gguf)
    _, worker, directory = engine_of(os.getpid())

    assert b"dummy" not in Path(f"/proc/{worker}/environ").read_bytes()
    links = [os.readlink(path) for path in Path(f"/proc/{worker}/fd").iterdir()]
    sockets = {link[8:-1] for link in links if link.startswith("socket:")}
    assert sockets and sockets <= set(Path("/proc/net/unix").read_text().split())
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    with httpx2.Client(transport=httpx2.HTTPTransport(uds=str(directory / "engine.sock"))) as keyless:
        assert keyless.post("http://localhost/completion", json={"prompt": "a"}).status_code == 401
    await model.aclose()
    assert worker not in processes() and not directory.exists()


def test_cores_follow_affinity_topology_and_quota(tmp_path, monkeypatch):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)))
    assert usable_cores(tmp_path) == 16
    for cpu in range(16):
        write(f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", f"{cpu % 8},{cpu % 8 + 8}")
    assert usable_cores(tmp_path) == 8
    write("proc/self/cgroup", "0::/a/b\n")
    write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n")
    write("sys/fs/cgroup/a/cpu.max", "250000 100000\n")
    assert usable_cores(tmp_path) == 2
