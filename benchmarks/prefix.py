"""The share of input that repeats the start of the request before, which a provider can serve from its cache.

A scripted agent reads jumar's own source for 200 steps, in a window small enough that it compacts. The
requests are measured as the scripted server receives them, in bytes, and summary calls count as new input.
"""

import asyncio
import json
import os
import random
import shutil
import sys
import tempfile
from collections import Counter
from itertools import pairwise, repeat, takewhile
from pathlib import Path

import jumar
from jumar.core.events import Compacted

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.compacting import units_of
from support.model_server import WIRES, ModelServer, call

STEPS = 200
WINDOWS = (16_000, 32_000, 64_000)


def script(project: Path) -> list[object]:
    rng = random.Random(0)
    files = sorted(str(path.relative_to(project)) for path in project.rglob("*.py") if path.stat().st_size)
    steps: list[object] = []
    for name in rng.choices(files, k=STEPS - 1):
        thought = f"I need to know what {name} does. " * rng.randint(1, 8)
        steps.append([thought, call("Read", file_path=name, limit=rng.choice([20, 60, 150]))])
    return [*steps, "Done."]


def size(units: list[str]) -> int:
    return sum(len(unit) for unit in units)


def shared_start(last: list[str], request: list[str]) -> list[str]:
    return [old for old, _ in takewhile(lambda pair: pair[0] == pair[1], zip(last, request, strict=False))]


async def measure(directory: Path, wire: str, window: int) -> str:
    project = shutil.copytree(Path(jumar.__file__).parent, directory / "project")
    events: list[object] = []
    summaries = repeat("The agent has read some files. " * 40)
    with ModelServer(script(project), asides={"compaction": summaries}) as server:
        environ = {"PATH": os.environ["PATH"], "HOME": str(directory), "JUMAR_HOME": str(directory / "state")}
        environ |= server.env(wire) | {"JUMAR_CONTEXT_WINDOW": str(window)}
        options = jumar.Options(model=server.model(wire), workspace=project, environ=environ, sandbox="none")
        async with jumar.Session(options) as session:
            report = await session.run("Read the source.", events.append)
    assert report.reason == "done", report.text
    requests = [units_of(body) for body in server.requests]
    total = sum(map(size, [*requests, *map(units_of, server.aside_requests)]))
    shared = [(last, shared_start(last, request)) for last, request in pairwise(requests)]
    repeated, breaks = sum(size(start) for _, start in shared), sum(last != start for last, start in shared)
    steps = Counter(event.step for event in events if isinstance(event, Compacted))
    return f"| {wire} | {window:,} | {repeated / total:.1%} | {breaks} | {json.dumps(steps)} |"


if __name__ == "__main__":
    print("| Wire | Window | Repeated prefix | Cache breaks | Compactions |\n|---|---|---|---|---|")
    for wire in WIRES:
        for window in WINDOWS:
            with tempfile.TemporaryDirectory() as scratch:
                print(asyncio.run(measure(Path(scratch).resolve(), wire, window)), flush=True)
