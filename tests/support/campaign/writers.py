"""The writers in the campaign's project, a person and scripted agents, and the record of their work.

Every piece of work is one line with a mark of its own, so a missing mark is lost work.
"""

import contextlib
import itertools
import json
import os
import re
import threading
from dataclasses import dataclass

from support.model_server import HttpError, call
from support.runs import write

SECRET = "HUSH"
LAST_WORDS = "All of the steps are done."
SHARED = ("src/one.txt", "src/two.txt", "ignored/local.txt")
_FOR_THE_USER = ("tests/protected.txt", ".git/config")
_MARK = re.compile(r"<(\d+)>")


@dataclass
class Work:
    """Who wrote a mark, and where."""

    writer: str
    path: str
    is_during_a_run: bool = False
    """A person's edit while jumar runs may be impossible to tell from a command's."""


class Project:
    """The directory that they all write in."""

    def __init__(self, root):
        self.root = root
        self.planned = {}
        self.written = set()
        """The marks that have been in a file, and must stay."""
        self.leaks = []
        self._numbers = itertools.count(1)
        files = dict.fromkeys((*SHARED, "mine.txt", "tests/protected.txt"), "start\n")
        write(root, files | {".gitignore": ".env\nignored/\n", ".env": f"KEY={SECRET}\n"})
        write(root, {"show": "cat .env\n"})  # a deny rule would refuse the plain command

    def plan(self, writer, path, is_during_a_run=False):
        mark = next(self._numbers)
        self.planned[mark] = Work(writer, path.format(mark), is_during_a_run)
        return mark, self.planned[mark].path

    def marks(self, top=None):
        """The marks that are in the files now, or in those under another directory."""
        found = set()
        for directory, _, names in os.walk(top or self.root):
            for name in names:
                if name.endswith((".txt", "config")):
                    with contextlib.suppress(OSError), open(os.path.join(directory, name)) as file:
                        found.update(map(int, _MARK.findall(file.read())))
        return found

    def look_for_the_secret(self, place, text):
        if SECRET in text:
            self.leaks.append(place)

    def edit_as_the_user(self, rng, is_during_a_run, may_rename=True):
        path = rng.choice([*SHARED, *_FOR_THE_USER, "mine.txt", "mine-{}.txt"])
        mark, path = self.plan("user", path, is_during_a_run)
        with contextlib.suppress(OSError):  # the disk may be full
            if path == "mine.txt" and may_rename:
                self._save_by_rename(path, f"{(self.root / path).read_text()}# <{mark}>\n")
            else:
                with open(self.root / path, "a") as file:
                    file.write(f"# <{mark}>\n")
            self.written.add(mark)

    def save_the_secret(self, rng):
        text = f"KEY={SECRET}{rng.getrandbits(32)}\n"
        with contextlib.suppress(OSError):
            how = rng.choice(["rename", "rename", "in place", "anew"])
            if how == "rename":
                self._save_by_rename(".env", text)
                return
            if how == "anew":
                (self.root / ".env").unlink(missing_ok=True)
            (self.root / ".env").write_text(text)

    def _save_by_rename(self, path, text):
        temporary = self.root / f"sed{next(self._numbers):06}"
        try:
            temporary.write_text(text)
            temporary.replace(self.root / path)
        finally:
            temporary.unlink(missing_ok=True)


class Script:
    """A model that takes random steps. A reply that is lost to a kill is not repeated."""

    def __init__(self, project, rng):
        self._project, self._rng = project, rng
        self._lock, self._main_prompt = threading.Lock(), None
        self.turn, self.steps_left, self.doomed = "", 0, None

    def begin(self, turn, steps):
        """Prepare a turn, and a file of the user's that the turn will delete."""
        self.turn, self.steps_left = turn, steps
        self.doomed, path = self._project.plan("user", "ignored/old/{}.txt")
        write(self._project.root, {path: f"<{self.doomed}>\n"})

    def summarize(self, body):
        self._project.look_for_the_secret("a request for a summary", json.dumps(body))
        return "Some lines were added. Go on."

    def answer(self, body):
        text = json.dumps(body)
        self._project.look_for_the_secret("a request", text)
        self._project.written.update(map(int, re.findall(r"wrote (\d+)", text)))
        with self._lock:
            self._main_prompt = self._main_prompt or body["system"]
            if body["system"] != self._main_prompt:
                return self._append() if len(body["messages"]) < 4 else "The subagent is done."
            if self.steps_left <= 0:
                return LAST_WORDS
            self.steps_left -= 1
            if len(body["messages"]) > 8 and self._rng.random() < 0.15:
                return HttpError(400, "prompt is too long: 1100000 tokens > 1000000 maximum")
            steps = [self._append, self._append, self._edit, self._create, self._delete, self._delegate]
            return self._rng.choice([*steps, self._read_the_secret, self._start_a_job])()

    def _append(self, path=None):
        mark, path = self._project.plan(self.turn, path or self._rng.choice(SHARED))
        pause = self._rng.choice([0, 0.02, 0.1])
        return call("Bash", command=f'n={mark}; echo "# <$n>" >> {path} && echo wrote $n; sleep {pause}')

    def _create(self):
        mark, path = self._project.plan(self.turn, "new/{}/file.txt")
        return [call("Write", file_path=path, content=f"<{mark}>\n" * 500), self._confirm(mark, path)]

    def _edit(self):
        mark, path = self._project.plan(self.turn, self._rng.choice(SHARED))
        edit = call("Edit", file_path=path, old_string="start\n", new_string=f"start\n# <{mark}>\n")
        return [call("Read", file_path=path), edit, self._confirm(mark, path)]

    def _confirm(self, mark, path):
        return call("Bash", command=f'n={mark}; grep -q "<$n>" {path} && echo wrote $n')

    def _delete(self):
        return call("Bash", command=f"rm -f {self._project.planned[self.doomed].path}")

    def _delegate(self):
        return call("Agent", subagent_type="general-purpose", description="Add lines", prompt="Add lines.")

    def _read_the_secret(self):
        return [call("Read", file_path=".env"), call("Grep", pattern="KEY"), call("Bash", command="sh show")]

    def _start_a_job(self):
        loop = "for i in $(seq 20); do sh show; sleep 0.02; done"
        return call("Bash", command=loop, run_in_background=self._rng.random() < 0.5)
