"""Runs `jumar prune` in the background once a day, for a user who has set `cleanupPeriodDays`."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from jumar.core.types.progress import Emit, WarningMessage

LOG_NAME = "prune.log"
"""Holds the output of the last run. Its time says when that was."""
_INTERVAL_SECONDS = 24 * 3600


def start_prune(state: Path, days: int, emit: Emit) -> None:
    """Start a prune if one is due. It is a process of its own, so that no run waits for it or ends it."""
    log = state / LOG_NAME
    with contextlib.suppress(OSError):
        if abs(time.time() - log.stat().st_mtime) < _INTERVAL_SECONDS:
            return
    # -E ignores PYTHONPATH, which may name a directory that the agent has written to.
    command = [sys.executable, "-E", "-P", "-m", "jumar", "prune", "--yes", "--older-than", str(days)]
    try:
        with open(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as output:
            process = subprocess.Popen(
                command,
                cwd=state,
                env={**os.environ, "JUMAR_HOME": str(state)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
    except OSError as error:
        emit(WarningMessage(f"Old sessions were not deleted: {error.strerror}. Run `jumar prune`."))
        return
    threading.Thread(target=process.wait, daemon=True).start()
