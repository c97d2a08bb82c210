"""Scripted tasks on two Ray nodes, one of which is killed, and then on the local engine.

Usage: ray_scenario.py DIRECTORY TASKS [apart]. With `apart`, we are in namespaces of our own: the network
has only loopback, and the nodes do not see the directory that holds the tasks. Prints its findings as JSON.
"""

import contextlib
import fcntl
import itertools
import json
import os
import shlex
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from batch.conftest import CHECK, obey

from support.model_server import ModelServer, Stall
from support.runs import JUMAR, eventually, tree, write

directory, count, apart = Path(sys.argv[1]), int(sys.argv[2]), "apart" in sys.argv[3:]
driver, token = directory / "driver", os.urandom(16).hex()
held_up = count // 2
"""The worker node is killed at its first request after this many."""


def raise_loopback():
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH14x", b"lo", up))


def environment(name, **more):
    home = directory / f"home-{name}"
    home.mkdir()
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "TMPDIR": str(home),
        "RAY_TMPDIR": temporary,
        "RAY_AUTH_TOKEN": token,
    } | more


@contextlib.contextmanager
def node(name, server, *head):
    command = [sys.executable, str(Path(__file__).with_name("ray_node.py")), temporary, "1", *head]
    if apart:
        blind = f'mount -t tmpfs none {shlex.quote(str(driver))} && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", blind, "sh", *command]
    # The key tells the model's server which node is asking.
    env = environment(name, **server.env("anthropic") | {"ANTHROPIC_API_KEY": f"dummy-key-of-the-{name}"})
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, env=env, cwd=env["HOME"], stdin=pipe, stdout=pipe, process_group=0
    ) as process:
        try:
            yield process, json.loads(process.stdout.readline())
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def batch(out, env, *flags):
    model = ["--model", "anthropic/claude-sonnet-5-5", "--check-rounds", "0"]
    began = time.monotonic()
    command = [*JUMAR, "batch", "tasks.jsonl", "--out", out, *model, *flags]
    done = subprocess.run(
        command, cwd=driver, env=env, capture_output=True, text=True, timeout=120 + 10 * count
    )
    assert done.returncode in (0, 1) and (driver / out / "results.jsonl").exists(), done.stderr
    results = [json.loads(line) for line in (driver / out / "results.jsonl").read_text().splitlines()]
    announced = [line.split()[1].rstrip(":") for line in done.stderr.splitlines() if line.startswith("[")]
    return results, announced, round(time.monotonic() - began, 1)


def listening():
    """The addresses that any TCP socket here listens on."""
    rows = [
        row.split()
        for name in ("tcp", "tcp6")
        for row in Path(f"/proc/net/{name}").read_text().splitlines()[1:]
    ]
    words = [bytes.fromhex(row[1].partition(":")[0]) for row in rows if row[3] == "0A"]
    packed = (b"".join(word[at : at + 4][::-1] for at in range(0, len(word), 4)) for word in words)
    names = (socket.inet_ntop(socket.AF_INET6 if len(each) > 4 else socket.AF_INET, each) for each in packed)
    return sorted({name.removeprefix("::ffff:") for name in names})


def essence(results):
    same = ("id", "status", "verdict", "reason", "text", "patch", "changed_files", "model", "model_calls")
    return [[result[name] for name in same] for result in results]


def main():
    findings, worker = {}, None

    def model(body):
        asking = next(h for h, b in zip(server.headers, server.requests, strict=False) if b is body)[
            "x-api-key"
        ]
        if worker and "listening" not in findings:
            if asking.endswith("worker") and len(server.requests) > held_up:
                findings["listening"] = listening()
                os.killpg(worker.pid, signal.SIGKILL)
                return Stall()  # or the node's orphans might finish the task
            if asking.endswith("head") and len(server.requests) > held_up:
                eventually(lambda: "listening" in findings, 100)  # or the head might finish all the rest
        return obey(body)

    lines = []
    for number in range(count):
        value = "wrong" if number % 5 == 4 else "fixed"
        command = (
            f"echo {value} >value.txt; cat number.txt >>log.txt; head -c {number + 1} /dev/zero >data.bin"
        )
        write(driver, {f"app{number}/value.txt": "broken\n", f"app{number}/number.txt": f"{number}\n"})
        lines.append(
            {"id": f"task-{number}", "workspace": f"app{number}", "objective": f"«{command}»", "check": CHECK}
        )
    write(driver, {"tasks.jsonl": "\n".join(map(json.dumps, lines))})

    with ModelServer(itertools.repeat(model)) as server:
        with node("head", server) as (_, address), node("worker", server, address) as (worker, _):
            flags = ("--engine", "ray", "--address", address, "--jobs", "2")
            on_ray, announced, findings["ray_seconds"] = batch("ray", environment("driver"), *flags)
        worker = None
        local, _, findings["local_seconds"] = batch(
            "local", environment("local", **server.env("anthropic")), "--jobs", "2" if count > 2 else "1"
        )
    kept = tree(driver / "ray") | tree(Path(temporary))
    return findings | {
        "results": len(on_ray),
        "announced_once": sorted(announced) == sorted(line["id"] for line in lines),
        "verified": sum(result["verdict"] == "verified" for result in on_ray),
        "retried": sum(result["tries"] > 1 for result in on_ray),
        "equal_to_local": essence(on_ray) == essence(local),
        "files_with_a_key": [name for name, data in kept.items() if data and b"dummy-key-of" in data],
    }


if apart:
    raise_loopback()
with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as temporary:  # a socket's path must be short
    print(json.dumps(main()))
