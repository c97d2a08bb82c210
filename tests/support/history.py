"""Short ways to script a session, and to put its journal where a kill would have left it."""

import shutil
from pathlib import Path

from jumar.testing import call

SAMPLES = Path(__file__).parents[1] / "checkpoints/stores/samples"
SAMPLE_ID = "7d2e9b40-1c6f-4a85-b3d7-5e0a9c4f8b21"


def sample_home(directory):
    """A state directory whose one session has a helper, approvals, a check, a summary and a memory."""
    return shutil.copytree(SAMPLES / "home-1", directory)


def bash(command):
    return call("Bash", command=command)


def put(path, content):
    return call("Write", file_path=path, content=content)


def cut_after(run, event):
    lines = run.journal.read_bytes().split(b"\n")
    run.journal.write_bytes(b"\n".join(lines[: event.id + 1]) + b"\n")
