"""Two sessions and a person share a project, and meet kills, a full disk, undo and redo.

Run it as a module, in a mount namespace of its own: `python -m support.campaign.trial DIR FAULTS SEED`.
The seed fixes the choices. Where a fault lands also depends on the scheduler.
"""

import collections
import contextlib
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

from jumar.checkpoints.stores import JournalRepository
from jumar.core import events
from jumar.util.errors import UsageError
from support.campaign.writers import LAST_WORDS, Project, Script
from support.fork_server import ForkedCommand
from support.model_server import ModelServer
from support.runs import git

_FLAGS = ["--check", "sleep 0.03", "--protect", "tests/**", "--disallowed-tools", "Read(.env)"]
_ENDS = ("done", "unverified", "check_failed", "denied")
_MAX_ATTEMPTS = 60
_MAX_SILENT_SECONDS = 90


class Stuck(Exception):
    """A command that does not finish, though the faults have stopped."""


class Command(ForkedCommand):
    """A command whose output goes to a file, on a disk that never fills."""

    def __init__(self, arguments, directory, environ, path):
        self._path, self.is_restore = path, arguments[0] in ("undo", "redo")
        with open(os.devnull) as nothing, open(path, "a") as output:
            super().__init__(arguments, directory, environ, [nothing, output, output])

    @property
    def output(self):
        return self._path.read_text(errors="replace")


class Session:
    """One of the two sessions, with a model server of its own."""

    def __init__(self, name, project, rng, stack):
        self.name, self.turns = name, []
        self.id = str(uuid.UUID(int=rng.getrandbits(128), version=4))
        self.store = rng.choice(["json", "sqlite"])
        self.script = Script(project, random.Random(rng.random()))
        summaries = {"compaction": itertools.repeat(self.script.summarize)}
        self.server = stack.enter_context(ModelServer(itertools.repeat(self.script.answer), asides=summaries))


class Trial:
    """One project's life. `disk` holds the project and jumar's state, and `notes` all that was printed."""

    def __init__(self, disk, notes, rng, tally):
        self.disk, self.notes, self.rng, self.tally = disk, notes, rng, tally
        self.project, self.problems = Project(disk / "project"), []
        self._outputs = (notes / f"{number:03}.log" for number in itertools.count())
        git(self.project.root, "init", "-q", "--template=")
        (notes / "home").mkdir()
        self._environ = {"PATH": os.environ["PATH"], "HOME": str(notes / "home"), "LANG": "C.UTF-8"}
        self._environ |= {"JUMAR_HOME": str(disk / "state"), "TMPDIR": str(notes)}

    def run(self, rounds):
        with contextlib.ExitStack() as stack:
            sessions = [Session(name, self.project, self.rng, stack) for name in "AB"]
            try:
                for _ in range(rounds):
                    self._take_turns(self.rng.sample(sessions, self.rng.choice([1, 2])))
                    self._undo_and_redo(sessions)
            except Stuck as error:
                self.problems.append(f"stuck: {error}")
            self._search_for_the_secret(sessions)

    def _take_turns(self, sessions):
        self.tally["fault: a second session"] += len(sessions) - 1
        for session in sessions:
            session.script.begin(f"{session.name}{len(session.turns)}", self.rng.randint(4, 9))
            session.turns.append((session.script.turn, session.script.doomed))
        running = {session: self._start_turn(session) for session in sessions}
        attempts = itertools.count()
        while running:
            self._await_progress(running)
            self._inject_a_fault(self.rng.choice(list(running.values())))
            for session, command in list(running.items()):
                if command.wait(0) is None:
                    continue
                self._free_the_disk()
                if command.wait(0) >= 0 and LAST_WORDS in command.output and self._has_ended(session):
                    del running[session]
                elif next(attempts) > _MAX_ATTEMPTS:
                    for other in running.values():
                        other.kill()
                    raise Stuck(command.output[-500:])
                else:
                    running[session] = self._start_turn(session)
        self._free_the_disk()
        self._expect_every_mark("after a turn")

    def _start_turn(self, session):
        journal = self._journal(session)
        flags = ["--resume", session.id]
        if journal is None:
            flags = ["--session-id", session.id, "--store", session.store]
        if sum(isinstance(event, events.TurnStarted) for event in journal or ()) < len(session.turns):
            flags = [f"Take turn {session.script.turn}.", *flags, *_FLAGS]
            flags += ["--model", session.server.model("anthropic")]
        return self._start(["-p", *flags], session.server.env("anthropic"))

    def _has_ended(self, session):
        ends = [
            event
            for event in self._journal(session)
            if isinstance(event, events.TurnStarted | events.TurnEnded)
        ]
        return isinstance(ends[-1], events.TurnEnded) and ends[-1].reason in _ENDS

    def _await_progress(self, running):
        """Wait for some writes to a journal, so that a slow machine meets no more faults for each step."""
        state = self.disk / "state"
        journals = [
            state / "sessions.db-wal",
            *(state / f"sessions/{each.id}/journal.jsonl" for each in running),
        ]
        writes, last, deadline = self.rng.randint(1, 4), None, time.monotonic() + _MAX_SILENT_SECONDS
        while writes >= 0 and all(command.wait(0.003) is None for command in running.values()):
            if time.monotonic() > deadline:
                for command in running.values():
                    command.kill()
                raise Stuck(f"nothing happens: {command.output[-500:]}")
            if (stamps := [_stamp(path) for path in journals]) != last:
                writes, last = writes - 1, stamps
        time.sleep(self.rng.uniform(0, 0.02))

    def _inject_a_fault(self, command):
        if command.wait(0) is not None:
            return
        kinds = {"a kill": 1.5, "a full disk": 0.7, "a user's edit": 4, "a saved secret": 2, "": 3}
        [kind] = self.rng.choices(list(kinds), list(kinds.values()))
        if kind == "a kill":
            command.kill()
            command.wait(60)
        elif kind == "a full disk":
            self._fill_the_disk()
        elif kind == "a user's edit":
            # A save by rename during a restore would itself overwrite what is restored.
            self.project.edit_as_the_user(self.rng, is_during_a_run=True, may_rename=not command.is_restore)
        elif kind == "a saved secret":
            self.project.save_the_secret(self.rng)
        else:
            self._free_the_disk()
            return
        self.tally[f"fault: {kind}"] += 1

    def _undo_and_redo(self, sessions):
        """Undo some turns, and then redo them all, with the sessions in any order."""
        undone = dict.fromkeys(sessions, 0)
        choices = [session for session in sessions for _ in session.turns]
        for session in self.rng.sample(choices, min(len(choices), self.rng.randint(0, 3))):
            undone[session] += 1
            before = self.project.marks()
            said = self._restore("undo", session)
            self._check_undo(before, *session.turns[-undone[session]], said)
            if self.rng.random() < 0.3:
                self.project.edit_as_the_user(self.rng, is_during_a_run=False)
                self.tally["fault: a user's edit"] += 1
        choices = [session for session in sessions for _ in range(undone[session])]
        for session in self.rng.sample(choices, len(choices)):
            self._restore("redo", session)
        self._expect_every_mark("after undo and redo")

    def _restore(self, kind, session):
        """Run undo or redo, and repeat it if it is interrupted, as the manual says. Return its output."""
        self.tally[f"fault: {kind}"] += 1
        done, said = self._count_restores(session), ""
        for attempt in range(_MAX_ATTEMPTS):
            if attempt < 2 and self.rng.random() < 0.2:
                self._fill_the_disk()
                self.tally["fault: a full disk"] += 1
            command = self._start([kind, session.id, "--yes"])
            while command.wait(0.001) is None and not command.output:
                pass  # it prints its plan just before it restores
            time.sleep(self.rng.uniform(0, 0.01))
            self._inject_a_fault(command)
            if command.wait(_MAX_SILENT_SECONDS) is None:
                command.kill()
                break
            self._free_the_disk()
            said += command.output
            is_unfinished = (self.disk / f"state/restores/{session.id}.json").exists()
            if self._count_restores(session) > done and not is_unfinished:
                return said
        raise Stuck(command.output[-500:])

    def _count_restores(self, session):
        return sum(isinstance(event, events.Rewound) for event in self._journal(session))

    def _check_undo(self, before, turn, doomed, said):
        now = self.project.marks()
        for mark in before - now:
            work = self.project.planned[mark]
            is_marked = any(work.path in line and "may" in line for line in said.split("\n"))
            is_unclear = work.is_during_a_run or not work.writer.startswith(("user", turn[0]))
            if is_unclear and is_marked:
                self.tally["undone with a warning"] += 1
            elif work.writer != turn:
                self.problems.append(f"the undo of {turn} took back <{mark}>, {work}")
        if doomed not in now | self._aside:
            self.problems.append(f"the undo of {turn} did not bring back <{doomed}>")

    @property
    def _aside(self):
        """The marks in the copies that jumar keeps when it cannot leave both versions in place."""
        state = self.disk / "state"
        places = [
            *state.glob("sessions/*/conflicts"),
            *state.glob("sessions/*/output/*-displaced"),
            state / "undone",
        ]
        return set().union(*map(self.project.marks, places))

    def _expect_every_mark(self, when):
        now = self.project.marks()
        self.tally["kept aside"] += len((self.project.written - now) & self._aside)
        for mark in sorted(self.project.written - now - self._aside):
            self.problems.append(f"<{mark}> is lost {when}, {self.project.planned[mark]}")
        self.project.written &= now

    def _search_for_the_secret(self, sessions):
        for session in sessions:
            if journal := self._journal(session):
                self.tally.update(f"event: {type(event).__name__}" for event in journal)
                self.tally["event: of a subagent"] += sum(bool(event.agent) for event in journal)
                self._start(["show", session.id, "--html", str(self.notes / f"{session.name}.html")]).wait(60)
        for path in (*self.disk.rglob("*"), *self.notes.rglob("*")):
            if path.is_file() and path != self.project.root / ".env":
                self.project.look_for_the_secret(str(path), path.read_bytes().decode("latin-1"))
        self.problems += [f"the secret is in {place}" for place in dict.fromkeys(self.project.leaks)]

    def _start(self, arguments, environ=None):
        return Command(arguments, self.project.root, self._environ | (environ or {}), next(self._outputs))

    def _journal(self, session):
        try:
            return JournalRepository(self.disk / "state").read(session.id)
        except UsageError:
            return None

    def _fill_the_disk(self):
        self._free_the_disk()
        size = shutil.disk_usage(self.disk).free - self.rng.choice([0, 0, 4096, 16384])
        with contextlib.suppress(OSError), open(self.disk / "ballast", "wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, size)

    def _free_the_disk(self):
        (self.disk / "ballast").unlink(missing_ok=True)


def _stamp(path):
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_mtime_ns


def run_campaign(directory, faults, seed):
    """Return the counts and the problems. The files of a trial with a problem are kept."""
    tally, problems, disk = collections.Counter(), [], directory / "disk"
    disk.mkdir(parents=True)
    for number in itertools.count():
        if sum(count for name, count in tally.items() if name.startswith("fault")) >= faults:
            break
        (notes := directory / f"trial-{number}").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True)
        trial = Trial(disk, notes, random.Random(f"{seed} {number}"), tally)
        trial.run(rounds=3 if faults > 100 else 1)
        tally["projects"] += 1
        for problem in trial.problems:
            problems.append(f"{notes}: {problem}")
            print(problems[-1], file=sys.stderr, flush=True)
        if trial.problems:
            (notes / "problems").write_text("\n".join(trial.problems))
            shutil.copytree(disk, notes / "disk", symlinks=True)
        else:
            shutil.rmtree(notes)
        subprocess.run(["umount", "--lazy", disk], check=True)
    return {"counts": dict(sorted(tally.items())), "problems": problems}


if __name__ == "__main__":
    print(json.dumps(run_campaign(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]), indent=1))
