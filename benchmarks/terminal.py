"""The terminal's start against a headless one, the cost of a long reply, and what an idle session uses.

All run the real command on a pseudo-terminal, against the scripted server. For Linux.
"""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.model_server import ModelServer, call
from support.runs import JUMAR

ROUNDS = 9
IDLE_SECONDS = 10
BLOCK = [
    "## A heading",
    "Some **prose** with `code`, long enough to be wrapped. " * 2,
    "- an item",
    "- another, with a [link](https://example.com)",
    "```python",
    "def double(number: int) -> int:",
    '    """Twice as much."""',
    "    return number * 2  # plainly",
    "```",
    "",
]


class Running:
    def __init__(self, server: ModelServer, home: str, *arguments: str) -> None:
        env = {"PATH": os.environ["PATH"], "HOME": home, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        self.terminal, inner = os.openpty()
        termios.tcsetwinsize(inner, (40, 100))
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            [*JUMAR, "--no-memory", *arguments],
            cwd=f"{home}/project",
            env=env | server.env("anthropic"),
            **dict.fromkeys(("stdin", "stdout", "stderr"), inner),
            start_new_session=True,
        )
        os.close(inner)

    def until(self, text: str) -> float:
        seen = b""
        while text.encode() not in seen:
            seen = seen[-100:] + os.read(self.terminal, 1 << 16)
        return time.perf_counter() - self.began

    def cpu(self) -> float:
        files = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(file.read_text().split()[0]) for file in files) / 1e9

    def wakes(self) -> int:
        texts = (file.read_text() for file in Path(f"/proc/{self.process.pid}/task").glob("*/status"))
        return sum(int(count) for text in texts for count in re.findall(r"ctxt_switches:\s+(\d+)", text))

    def close(self) -> None:
        self.process.terminate()
        with contextlib.suppress(OSError):
            while os.read(self.terminal, 1 << 16):
                pass
        self.process.wait()
        os.close(self.terminal)


@contextlib.contextmanager
def running(home: str, steps: list[object], *arguments: str) -> Iterator[Running]:
    with ModelServer(steps) as server, contextlib.closing(Running(server, home, *arguments)) as jumar:
        yield jumar


def start(home: str) -> None:
    headless, prompt, echoed = [], [], []
    for _ in range(ROUNDS):
        with running(home, ["Answered."], "-p", "Hello") as jumar:
            headless.append(jumar.until("Answered."))
        with running(home, []) as jumar:
            prompt.append(jumar.until("›"))
            os.write(jumar.terminal, b"Z")
            echoed.append(jumar.until("Z"))
    floor = statistics.median(headless)
    print("| Start | Median, s | Ratio |\n|---|---|---|")
    for name, times in {
        "Headless, to its first word": headless,
        "Prompt drawn": prompt,
        "First key drawn": echoed,
    }.items():
        print(f"| {name} | {statistics.median(times):.2f} | {statistics.median(times) / floor:.2f} |")


def long_replies(home: str) -> None:
    print("\n| Lines in the reply | CPU, s | For each 1,000 lines, s |\n|---|---|---|")
    for lines in (1_000, 10_000, 30_000):
        reply = "\n".join(BLOCK * (lines // len(BLOCK)))
        with running(home, ["\n".join([*BLOCK, "Warm."]), f"{reply}\nFinished."], "Hello") as jumar:
            jumar.until("Warm.")
            time.sleep(2)
            before = jumar.cpu()
            os.write(jumar.terminal, b"More\r")
            jumar.until("Finished.")
            taken = jumar.cpu() - before
        print(f"| {lines:,} | {taken:.2f} | {1000 * taken / lines:.3f} |")


def interrupt(home: str) -> None:
    times = []
    for _ in range(ROUNDS):
        with running(home, [call("Bash", command="echo $((6*7))nd; sleep 60")], "Hello") as jumar:
            pressed = jumar.until("42nd")
            os.write(jumar.terminal, b"\x1b")
            times.append(jumar.until("is kept") - pressed)
    print(f"\nFrom Esc to the end of a running command's turn: at most {max(times):.2f} s")


def idle(home: str) -> None:
    with running(home, ["Answered."], "Hello") as jumar:
        jumar.until("Answered.")
        time.sleep(3)
        cpu, wakes = jumar.cpu(), jumar.wakes()
        time.sleep(IDLE_SECONDS)
        used = f"{1000 * (jumar.cpu() - cpu):.1f} ms of CPU, {jumar.wakes() - wakes} wakes"
        print(f"\nIdle for {IDLE_SECONDS} s after a turn: {used}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "project").mkdir()
        for measure in (start, long_replies, interrupt, idle):
            measure(directory)
