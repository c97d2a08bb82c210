"""A real terminal, on a tmux server of its own."""

import shlex
import subprocess
import tempfile
import time
from pathlib import Path

from support.runs import JUMAR

TIMEOUT_SECONDS = 90


class Tmux:
    def __enter__(self):
        self._directory = tempfile.TemporaryDirectory()  # a socket's path must be short
        self._command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{self._directory.name}/s"]
        return self

    def __exit__(self, *_):
        self("kill-server")
        self._directory.cleanup()

    def __call__(self, *arguments, **options):
        return subprocess.run([*self._command, *arguments], capture_output=True, **options).stdout.decode()

    def start(self, *arguments, cwd, env, columns=100, rows=30):
        """When jumar ends, its status is printed, and whether it left the terminal's modes as they were."""
        variables = [f"TERM={env['TERM']}"] if "TERM" in env else []
        script = (
            f"trap : INT; modes=$(stty -g); {shlex.join(['env', *variables, *JUMAR, *arguments])}; "
            'echo "status $?, modes $([ "$modes" = "$(stty -g)" ] && echo kept)"; read -t 600'
        )
        self.shell(script, cwd=cwd, env=env, columns=columns, rows=rows)

    def shell(self, script, *, cwd, env, columns=100, rows=30):
        settings = ["set", "-g", "history-limit", "50000", ";", "set", "-g", "status", "off", ";"]
        size = ["-x", str(columns), "-y", str(rows)]
        self(*settings, "new-session", "-d", *size, script, cwd=cwd, env=env | {"SHELL": "/bin/bash"})

    def keys(self, *keys):
        self("send-keys", *keys)

    def type(self, text):
        self("send-keys", "-l", "--", text)

    def send(self, text):
        self.type(f"{text}\r")

    def paste(self, text):
        Path(file := f"{self._directory.name}/paste").write_text(text)
        self("load-buffer", file, ";", "paste-buffer", "-p")

    def screen(self, *flags):
        return self("capture-pane", "-p", *flags)

    def all(self):
        return self.screen("-J", "-S", "-")

    def fact(self, name):
        return self("display-message", "-p", f"#{{{name}}}").strip()

    def until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (value := condition()):
            assert time.monotonic() < deadline, f"It never happened. The terminal has:\n{self.all()[-4000:]}"
            time.sleep(0.04)
        return value

    def shows(self, text, times=1):
        """Wherever its lines are broken."""
        wanted = " ".join(text.split())
        self.until(lambda: " ".join(self.all().split()).count(wanted) >= times)

    def idle(self):
        self.until(lambda: "% context" in (seen := self.screen()) and "Esc to" not in seen)

    def asks(self, title):
        self.until(lambda: title in " ".join((seen := self.screen()).split()) and "Enter to confirm" in seen)

    def answer(self, title, text=""):
        self.asks(title)
        self.send(text)
