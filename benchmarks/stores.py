"""What each store costs: an append, loading a long session (as a ratio in one run), and listing many."""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from jumar.checkpoints.stores import JournalRepository
from jumar.core.events import ModelReplied, Notice, ToolFinished, ToolStarted, TurnStarted
from jumar.core.log import EventLog
from jumar.core.types.messages import Message, Text, ToolCall, ToolResult, Usage

EVENTS = 10_000
SESSIONS = 1_000


def cpu(work: Callable[[], object], rounds: int = 5) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(rounds))


def fill(log: EventLog) -> None:
    log.record(TurnStarted("Read everything."))
    while len(log.events) < EVENTS:
        call = ToolCall(f"call_{len(log.events)}", "Read", {"file_path": "src/module.py"})
        reply = Message("assistant", (Text("I will read the next file."), call))
        log.record(ModelReplied(reply, "tool_calls", Usage(1000, 50), "scripted/model", "work", 0.5))
        log.record(ToolStarted(call.id))
        log.record(ToolFinished(ToolResult(call.id, "     1\tvalue = compute(1, 2)\n" * 40)))


def measure(store: str, stores: JournalRepository) -> None:
    journal = stores.create(store, "long", "/project")
    append = cpu(lambda: fill(EventLog(journal)), rounds=1) / EVENTS
    journal.close()
    lines = list(stores.export("long"))
    plain = cpu(lambda: [json.loads(line) for line in lines])
    load = cpu(lambda: stores.open("long")[0].close())
    tail = cpu(lambda: stores.read("long", EVENTS - 1))
    events = [Notice("x" * 15_000, id=1), TurnStarted("Go.", id=2), Notice("x" * 50_000, id=3)]
    for number in range(SESSIONS - 1):
        stores.create(store, f"s{number}", "/project", events).close()
    print(
        f"{store}: an append {append * 1e6:.0f} µs; opening {EVENTS:,} events {load * 1e3:.0f} ms, "
        f"{load / plain:.2f} times json.loads; reading the last {tail * 1e3:.2f} ms; "
        f"listing {SESSIONS:,} sessions {cpu(stores.sessions) * 1e3:.0f} ms"
    )


if __name__ == "__main__":
    for name in ("json", "sqlite"):
        with tempfile.TemporaryDirectory() as directory:
            measure(name, JournalRepository(Path(directory)))
