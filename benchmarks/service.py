"""`jumar serve` with many paused runs and many running ones: memory, and that each event comes once.

    python benchmarks/service.py [RUNNING] [PAUSED] [SANDBOX]

Linux only. The model is the tests' scripted server. Memory is the PSS of the service and all its descendants,
taken while every running session has a command in its sandbox and a client on its event stream.
"""

import fcntl
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import ThreadingHTTPServer
from itertools import islice, repeat
from pathlib import Path

import msgspec

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from jumar.checkpoints.stores import JournalRepository
from support.model_server import ModelServer, call
from support.runs import Harness, write
from support.service import Client, Inbox, as_process

MIB = 1024


def script(body):
    if "Pause" in str(body["messages"][1]):
        return call("Write", file_path="asks.txt", content="")
    if not any(message["role"] == "tool" for message in body["messages"]):
        return call("Bash", command="touch begun; flock gate true; echo through", timeout=600_000)
    return "Done."


def memory(root):
    """KiB of PSS, and the number of processes, by program."""
    children, sizes, counts = {}, Counter(), Counter()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, _, rest = stat.read_text().partition("(")[2].rpartition(")")
        except OSError:
            continue
        children.setdefault(int(rest.split()[1]), []).append((int(stat.parent.name), name))
    tree = [(root, "the service")]
    for pid, name in tree:
        tree += children.get(pid, [])
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        sizes[name] += sum(int(line.split()[1]) for line in rollup.splitlines() if line.startswith("Pss:"))
        counts[name] += 1
    return sizes, counts


def follow(url, run):
    """As a client that keeps leaving: it comes back after every few frames."""
    events = []
    with Client(url) as client:
        client.timeout = None
        while True:
            frames = client.frames(run, headers={"Last-Event-ID": str(len(events) and events[-1]["id"])})
            with closing(frames):
                for id, name, data in islice(frames, 6):
                    events += [data] if id else []
                    if name == "status" and data["status"] in ("paused", "ended"):
                        return events, data


def wait_until(condition):
    while not condition():
        time.sleep(0.5)


def main(base, running=100, paused=1000, sandbox="auto"):
    running, paused, project = int(running), int(paused), base / "project"
    write(project, {f"{number}/gate": "" for number in range(1 + paused + running)} | {"../home/.keep": ""})
    environ = {"PATH": os.environ["PATH"], "HOME": str(base / "home"), "JUMAR_HOME": str(base / "state")}
    ThreadingHTTPServer.request_queue_size = 1024
    with ModelServer(repeat(script)) as model, Inbox() as inbox:
        flags = ["--model", model.model("openai"), "--sandbox", sandbox, "--webhook", inbox.url]
        flags += ["--max-running", str(running), "--max-queued", str(paused + running)]
        flags += ["--requests-per-minute", "1000000"]
        with as_process(Harness(project, environ, sandbox), *flags, env=model.env("openai")) as client:
            client.timeout, pid = None, client.process.pid
            (started,) = client.events(client.start(prompt="Work.", workspace="0"), "session_started")
            idle, files = memory(pid)[0].total(), len(os.listdir(f"/proc/{pid}/fd"))
            print(
                f"Sandbox {started['sandbox']}. Idle after one run: {idle / MIB:.1f} MiB, {files} open files"
            )

            def pause(number):
                with Client(client.url) as own:
                    return follow(
                        own.url, own.start(prompt="Pause.", workspace=str(number), permission_mode="default")
                    )

            with ThreadPoolExecutor(
                4
            ) as pool:  # few at once, so that they leave no heap for the rest to reuse
                followed = list(pool.map(pause, range(1, 1 + paused)))
            (before, counts), files = memory(pid), len(os.listdir(f"/proc/{pid}/fd"))
            print(
                f"{paused} paused: {(before.total() - idle) / paused:.1f} KiB more each, "
                f"{counts.total() - 1} child processes, {files} open files"
            )

            def has_begun(directory, run):
                return (directory / "begun").exists() or client.view(run)["status"] in ("paused", "ended")

            directories = [project / str(1 + paused + number) for number in range(running)]
            gates = [(directory / "gate").open() for directory in directories]
            for gate in gates:
                fcntl.flock(gate, fcntl.LOCK_EX)
            runs = [client.start(prompt="Work.", workspace=directory.name) for directory in directories]
            with ThreadPoolExecutor(running) as pool:
                following = pool.map(follow, repeat(client.url), runs)
                wait_until(lambda: all(map(has_begun, directories, runs)))
                time.sleep(2)
                (during, counts), files = memory(pid), len(os.listdir(f"/proc/{pid}/fd"))
                for gate in gates:
                    gate.close()
                followed += following
            more = (during.total() - before.total()) / running / MIB
            print(f"{running} running: {more:.2f} MiB more each, {files} open files")
            if counts["flock"] != running:
                print(f"That figure is void: only {counts['flock']} of them have a command running.")
            for name, size in (during - before).most_common():
                print(f"  {size / running / MIB:6.2f} MiB  {name} ({counts[name]})")
            wait_until(lambda: len(inbox.messages) > len(followed))

    stores = JournalRepository(base / "state")
    wrong = sum(
        msgspec.json.decode(msgspec.json.encode(stores.read(run["id"]))) != got for got, run in followed
    )
    print("Ends:", dict(Counter(run["reason"] for _, run in followed)))
    print("Notices:", dict(Counter(e["text"] for got, _ in followed for e in got if e["type"] == "notice")))
    print(f"{sum(len(got) for got, _ in followed)} events; streams that differ from their journal: {wrong}")
    told = len({message["data"]["run_id"] for message in inbox.messages})
    print(f"{len(inbox.attempts)} webhooks, about {told} of {len(followed) + 1} runs")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        try:
            main(Path(directory).resolve(), *sys.argv[1:])
        finally:
            print("The service's log:", *Path(directory, "serve.log").read_text().splitlines(), sep="\n")
