"""What snapshots cost in a small tree and in a large one. The two take turns in one run."""

import asyncio
import contextlib
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jumar.checkpoints.files.file_state import SETTLED_NS
from jumar.checkpoints.files.tracker import FileTracker

SIZES = (500, 50_000)
FILES_PER_FOLDER = 10
COMMAND = "echo $0 >> 0/0/0.py; echo $0 > new; mv new 0/1/renamed"


def build(root: Path, size: int) -> None:
    for n in range(size):
        directory = root / str(n // 500) / str(n % 500 // FILES_PER_FOLDER)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"{n}.py").write_text(f"value = {n:>9}\n" * 200)


def open_tracker(root: Path, *, watch: bool = True) -> contextlib.closing[FileTracker]:
    store = root.parent / "stores" / f"{root.name}.db"
    return contextlib.closing(FileTracker(root, [], store, skip=[], emit=print, watch=watch))


async def timed(tracker: FileTracker) -> float:
    started = time.perf_counter()
    await tracker.take()
    return 1000 * (time.perf_counter() - started)


def peak_mib() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1 << 20 if sys.platform == "darwin" else 1 << 10)


async def first(root: Path) -> None:
    """In a process of its own, for the memory."""
    with open_tracker(root) as tracker:
        memory, cpu, stall = peak_mib(), time.process_time(), 0.0
        taking = asyncio.create_task(timed(tracker))
        while not taking.done():
            started = time.perf_counter()
            await asyncio.sleep(0.01)
            stall = max(stall, 1000 * (time.perf_counter() - started - 0.01))
        cpu = 1000 * (time.process_time() - cpu)
        print(f"{taking.result():.0f} | {cpu:.0f} | {peak_mib() - memory:.0f} | {stall:.0f} |")


async def later(roots: list[Path], *, watch: bool, rounds: int) -> None:
    with contextlib.ExitStack() as stack:
        trackers = [stack.enter_context(open_tracker(root, watch=watch)) for root in roots]
        times: dict[str, list[list[float]]] = {"after a small command": [[], []], "no change": [[], []]}
        for tracker in trackers:
            await tracker.take()
        for turn in range(rounds):
            for n, tracker in enumerate(trackers):
                subprocess.run(["sh", "-c", COMMAND, f"{watch}-{turn}"], cwd=roots[n], check=True)
                for taken in times.values():
                    taken[n].append(await timed(tracker))
    for name, taken in times.items():
        small, large = map(statistics.median, taken)
        print(
            f"| {'inotify' if watch else 'scan'}, {name} | {small:.3f} | {large:.3f} | {large / small:.2f} |"
        )


def main(directory: Path) -> None:
    roots = [directory / str(size) for size in SIZES]
    for root, size in zip(roots, SIZES, strict=True):
        build(root, size)
    time.sleep(SETTLED_NS / 1e9)
    print(
        "| First snapshot | ms | CPU, ms | Memory, MiB | Longest stall of the loop, ms |\n" + "|---" * 5 + "|"
    )
    for root in roots:
        for name in ("empty store", "later process"):
            print(f"| {root.name} files, {name} | ", end="", flush=True)
            subprocess.run([sys.executable, __file__, root], check=True)
    print(f"\n| Median snapshot | {SIZES[0]} files, ms | {SIZES[1]} files, ms | Ratio |\n" + "|---" * 4 + "|")
    asyncio.run(later(roots, watch=True, rounds=200))
    asyncio.run(later(roots, watch=False, rounds=3))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        asyncio.run(first(Path(sys.argv[1])))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
