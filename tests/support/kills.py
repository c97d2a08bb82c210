"""Kill the real command at random moments of a scripted turn, resume it, and count what went wrong.

The seed fixes the scripts and the aim of each kill. Where a kill lands also depends on the scheduler.
"""

import collections
import contextlib
import ctypes
import itertools
import json
import os
import random
import shutil
import signal
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from jumar.checkpoints.stores import JournalRepository
from jumar.core.conversation import NOT_RUN, OUTCOME_UNKNOWN
from jumar.core.events import ToolFinished, ToolStarted, TurnEnded
from jumar.util.errors import UsageError
from support.model_server import WIRES, ModelServer, RawCall, Slow, Think
from support.model_server_rules import text_of
from support.runs import Harness, write
from support.trees import picture

FAULTS = (
    "sessions that failed to resume",
    "invalid requests",
    "calls lost",
    "calls repeated",
    "half-written files",
    "stray files",
    "processes that outlived the harness",
    "undos that missed the starting tree",
)
NOT_RESUMED, INVALID, LOST, REPEATED, HALF_WRITTEN, STRAY, OUTLIVED, NOT_UNDONE = FAULTS
LAST_WORDS = "All of the steps are done."
_SET_CHILD_SUBREAPER = 36


class Tally:
    def __init__(self):
        self.kills = collections.Counter()  # by the journal's last event
        self.sessions = collections.Counter()
        self.faults = {kind: [] for kind in FAULTS}

    def __str__(self):
        lines = [
            f"{self.kills.total()} kills, by the last event before each: {dict(self.kills.most_common())}",
            f"{self.sessions.total()} sessions: {dict(self.sessions)}",
        ]
        for kind, found in self.faults.items():
            lines += [f"{len(found)} {kind}", *(f"    {fault}" for fault in found[:5])]
        return "\n".join(lines)


@dataclass
class Planned:
    call: RawCall
    times_done: Callable[[dict], int] | None = None
    """How often the call has taken effect, going by the files."""
    needs: str = ""
    """A Read without which it is rightly refused."""


class Script:
    """A turn whose next reply follows from the request alone. Each call leaves a mark of its own."""

    def __init__(self, rng, steps):
        self.start = {"log.txt": "", "kept/.env": "SECRET=1\n", "kept/run.sh": "true\n"}
        self.versions = {}  # path -> each whole content that it may have, besides its first
        self.planned = {}
        self.replies = []
        self.told = {}  # call id -> the result that the model was first given
        self.retold = set()
        kinds = [self._create, self._edit, self._reads, self._append, self._replace, self._move, self._linger]
        for step in range(steps):
            if step % len(kinds) == 0:
                rng.shuffle(kinds)
            calls = [*kinds[step % len(kinds)](), *rng.choice([self._append, self._edit, list])()]
            reply = [Think(f"Step {step}."), f"Now step {step}.", *calls]
            self.replies.append(Slow(reply, between=0.001) if rng.random() < 0.3 else reply)

    def answer(self, body):
        if not body.get("tools"):
            return "Nothing to note."
        for id, text in _results(body):
            if self.told.setdefault(id, text) != text:
                self.retold.add(id)
        step = sum(message["role"] == "assistant" for message in body["messages"])
        return self.replies[step] if step < len(self.replies) else LAST_WORDS

    def _plan(self, name, arguments, times_done=None, needs=""):
        call = RawCall(name, json.dumps(arguments), self._id())
        self.planned[call.id] = Planned(call, times_done, needs)
        return call

    def _id(self):
        return f"call_{len(self.planned)}"

    def _file(self, lines):
        path = f"old/{self._id()}.txt"
        self.start[path] = f"<{self._id()}>\n" + f"a line of {path}\n" * lines
        return path

    def _write(self, path, needs=""):
        content = f"written by {self._id()}\n" * 40
        self.versions[path] = [content]
        arguments = {"file_path": path, "content": content}
        return self._plan("Write", arguments, lambda files: files.get(path) == content, needs)

    def _create(self):
        return [self._write(f"new/{self._id()}/file.txt")]

    def _replace(self):
        read = self._plan("Read", {"file_path": (path := self._file(5))})
        return [read, *self._append(), self._write(path, needs=read.id)]

    def _edit(self):
        path, mark = self._file(5000), f"<{self._id()}>"
        self.versions[path] = [self.start[path].replace(mark, f"{mark}+")]
        arguments = {"file_path": path, "old_string": mark, "new_string": f"{mark}+"}
        return [self._plan("Edit", arguments, lambda files: files.get(path, "").count("+"))]

    def _reads(self):
        return [self._plan("Read", {"file_path": self._file(5)}) for _ in range(3)]

    def _append(self, then="sleep 0.01"):
        line = self._id()
        command = f"echo {line} >> log.txt; {then}"
        return [self._plan("Bash", {"command": command}, lambda files: files["log.txt"].split().count(line))]

    def _move(self):
        moved = f"{(path := self._file(5))}.moved"
        self.versions |= {path: [None], moved: [self.start[path]]}
        return self._append(f"chmod 700 {path}; mv {path} {moved}")

    def _linger(self):
        return self._append("(trap '' TERM HUP; exec setsid sleep 120) > /dev/null 2>&1 &")


def _results(body):
    for message in body["messages"]:
        if message["role"] == "tool":
            # This wire has no flag for an error, so the text carries it.
            yield message["tool_call_id"], text_of(message["content"]).removeprefix("Error: ")
        elif isinstance(message.get("content"), list):
            for block in message["content"]:
                if block["type"] == "tool_result":
                    yield block["tool_use_id"], text_of(block["content"])


class Trial:
    """One session, killed again and again until its turn ends."""

    def __init__(self, directory, environ, rng, steps, tally, store, wire, sandbox):
        self.directory, self.rng, self.tally = directory, rng, tally
        self.store, self.wire, self.sandbox = store, wire, sandbox
        self.id = str(uuid.UUID(int=rng.getrandbits(128), version=4))
        self.state, self.project = directory / "state", directory / "project"
        self.journal = Path("sessions", self.id, "journal.jsonl") if store == "json" else Path("sessions.db")
        self.script = Script(rng, steps)
        self.events = None
        self.faulty = False
        write(self.project, self.script.start)
        (directory / "home").mkdir()
        own = {"HOME": str(directory / "home"), "JUMAR_HOME": str(self.state)}
        self.harness = Harness(self.project, environ | own, sandbox)
        self.others = set(_children())

    def run(self, kills):
        start = picture(self.project)
        with ModelServer(itertools.repeat(self.script.answer)) as server:
            status = -signal.SIGKILL
            while status == -signal.SIGKILL:
                status, out, err = self._attempt(server, kill=self.tally.kills.total() < kills)
                self._check_processes()
                self._check_journal()
                self._check_files()
                if status == -signal.SIGKILL and self.events is not None:
                    self.tally.kills[type(self.events[-1]).__name__ if self.events else "none"] += 1
            for fault in server.faults:
                self._fault(INVALID, fault)
            server.faults.clear()
        if status or json.loads(out)["result"] != LAST_WORDS:
            self._fault(NOT_RESUMED, f"exit {status}: {out[:400]} {err[-800:]}")
            return
        self._check_calls()
        for path in _files(self.project).keys() - self.script.start.keys() - self.script.versions.keys():
            self._fault(STRAY, path)
        undo = self.harness.command("undo", "--yes")
        if differences := sorted({path for path, _ in start.items() ^ picture(self.project).items()}):
            self._fault(NOT_UNDONE, f"{differences} {undo.stderr[-400:]}")

    def _attempt(self, server, kill):
        if self.events is None:
            how = ["Take every step.", "--session-id", self.id, "--store", self.store]
            how += ["--model", server.model(self.wire), "--sandbox", self.sandbox]
        else:
            how = ["--resume", self.id]
        with open(self.directory / "out", "w+") as out, open(self.directory / "err", "w+") as err:
            flags = ["-p", *how, "--output-format", "json"]
            with self.harness.start(*flags, env=server.env(self.wire), stdout=out, stderr=err) as process:
                try:
                    self._aim(process) if kill else process.wait(300)
                finally:
                    process.kill()
        return process.returncode, (self.directory / "out").read_text(), (self.directory / "err").read_text()

    def _aim(self, process):
        """Wait for some writes to the journal, then for between 20 µs and 50 ms. Now and then, fire blind."""
        blind = self.rng.random() < 0.08
        writes = 0 if blind else self.rng.randint(1, 16)
        pause = self.rng.uniform(0, 1.5) if blind else 20e-6 * 2500 ** self.rng.random()
        watched = self.state / (self.journal if self.store == "json" else f"{self.journal}-wal")
        last, deadline = _stamp(watched), time.monotonic() + 300
        while writes and process.poll() is None:
            assert time.monotonic() < deadline, f"{self.directory}: the run hangs"
            time.sleep(0.0005)
            if (stamp := _stamp(watched)) != last:
                last, writes = stamp, writes - 1
        time.sleep(pause)

    def _check_processes(self):
        deadline = time.monotonic() + 15
        while orphans := set(_children()) - self.others:
            for pid in orphans:
                if not os.waitpid(pid, os.WNOHANG)[0] and time.monotonic() > deadline:
                    self._fault(OUTLIVED, Path(f"/proc/{pid}/cmdline").read_bytes()[:200])
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
            time.sleep(0.02)

    def _check_journal(self):
        # Read a copy: opening the database would repair it, and that is the next run's job.
        shutil.rmtree(copy := self.directory / "copy", ignore_errors=True)
        for path in (self.journal, Path(f"{self.journal}-wal")):
            with contextlib.suppress(FileNotFoundError):
                write(copy, {path: (self.state / path).read_bytes()})
        before = self.events
        try:
            self.events = JournalRepository(copy).read(self.id)
        except UsageError:
            self.events = None
        if before and (self.events or [])[: len(before)] != before:
            self._fault(LOST, "the journal does not begin with what it held before")

    def _check_files(self):
        files, script = _files(self.project), self.script
        for path in script.start.keys() - {"log.txt"} | script.versions.keys():
            if files.get(path) not in [script.start.get(path), *script.versions.get(path, [])]:
                self._fault(HALF_WRITTEN, path)

    def _check_calls(self):
        files, script = _files(self.project), self.script
        starts = collections.Counter(one.call_id for one in self.events if isinstance(one, ToolStarted))
        results = [one.result for one in self.events if isinstance(one, ToolFinished)]
        ends = collections.Counter(result.call_id for result in results)
        finished = {result.call_id: result for result in results}
        succeeded = {result.call_id for result in results if not result.is_error}
        for id, planned in script.planned.items():
            times = planned.times_done(files) if planned.times_done else int(id in succeeded)
            told, result = script.told.get(id, ""), finished.get(id)
            facts = f"{planned.call.name} {id}: started {starts[id]}, done {times}, told {told[:200]!r}"
            if max(starts[id], ends[id]) > 1 or times > starts[id]:
                self._fault(REPEATED, facts)
            if id in succeeded:
                sound = times and told == result.text
            elif starts[id]:
                refused = result and planned.needs and planned.needs not in succeeded
                sound = refused or told == OUTCOME_UNKNOWN
            else:
                sound = told == NOT_RUN
            if not sound or id in script.retold:
                self._fault(LOST, facts)
        if (turns := sum(isinstance(event, TurnEnded) for event in self.events)) != 1:
            self._fault(NOT_RESUMED, f"the turn ended {turns} times")

    def _fault(self, kind, detail):
        self.faulty = True
        if (fault := f"{self.directory}: {detail}") not in self.tally.faults[kind]:
            self.tally.faults[kind].append(fault)
            print(f"{kind}: {fault}", flush=True)


def campaign(directory, environ, *, kills, seed, steps, stores=("json", "sqlite"), sandboxes=("auto",)):
    """The directories of sessions with a fault are kept."""
    tally = Tally()
    kinds = itertools.cycle(itertools.product(sandboxes, WIRES, stores))
    with _adopting_orphans():
        for number, (sandbox, wire, store) in enumerate(kinds):
            rng = random.Random(f"{seed} {number}")
            trial = Trial(directory / f"session-{number}", environ, rng, steps, tally, store, wire, sandbox)
            trial.run(kills)
            tally.sessions[f"{store} {wire} {sandbox}"] += 1
            print(f"{trial.directory.name}: {tally.kills.total()} kills", flush=True)
            if not trial.faulty:
                shutil.rmtree(trial.directory)
            if tally.kills.total() >= kills or len(tally.faults[NOT_RESUMED]) >= 5:
                break
    return tally


@contextlib.contextmanager
def _adopting_orphans():
    """Whatever a killed run leaves behind becomes a child of this process, in a sandbox or not."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        yield
    finally:
        prctl(_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def _children():
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            if int(Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(name)


def _stamp(path):
    with contextlib.suppress(FileNotFoundError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns


def _files(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}
