"""A task's result, and the directory in which a batch saves results."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Struct

from jumar.batch.tasks import BatchTask
from jumar.checkpoints.stores.session_lock import SessionBusy, SessionLock
from jumar.core.types.checks import Verdict
from jumar.core.types.evidence import Evidence
from jumar.core.types.messages import Usage
from jumar.util.errors import UsageError
from jumar.util.files import write_atomic

VERSION = 1
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
Status = Literal["finished", "error", "stopped"]
"""`error`: the task could not be run, or the model not reached. `stopped`: the batch was. Both are redone."""


class TaskResult(Struct, frozen=True, kw_only=True):
    """How one task ended, as saved in its result.json."""

    version: int = VERSION
    id: str
    status: Status
    workspace: str = ""
    """The directory or repository that the patch is for."""
    verdict: Verdict = "unverified"
    verdict_reason: str = "Nothing was checked."
    evidence: Evidence | None = None
    meets_require: bool = True
    """False if the evidence is below the level that was required."""
    reason: str = "harness_error"
    """Why the turn ended."""
    text: str = ""
    """The model's last message, or the error."""
    patch: str = ""
    changed_files: tuple[str, ...] = ()
    model: str = ""
    model_calls: int = 0
    usage: Usage = Usage()
    cost: float | None = 0.0
    """In US dollars. None when a price is not known."""
    seconds: float = 0.0
    """Of the turn, without copying, set-up or loading a model."""
    notices: tuple[str, ...] = ()
    journal: str = ""
    """Relative to the batch's directory."""
    tries: int = 1
    """More than one if a worker was lost."""
    task: str = ""
    options: str = ""
    """Hashes of the task and the options, by which a rerun knows whether they have changed."""


class JobOutput(Struct, frozen=True):
    """What a worker returns: a task's result and its journal."""

    result: TaskResult
    journal: bytes = b""
    """As `jumar export` writes it."""


class _Versioned(Struct):
    """Just the version of a stored result, which is checked before the rest is read."""

    version: int


class _Spending(Struct):
    """One line of spending.jsonl."""

    version: int
    usd: Annotated[float, msgspec.Meta(ge=0, le=1e15)]


class ResultStore:
    """A batch's output directory, locked for one run. A task has a result once its result.json exists."""

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(os.path.expanduser(directory)).resolve()
        self._lock = lock_output(self.directory, "tasks")
        self._ledger = self.directory / "spending.jsonl"

    def read(self, task: BatchTask) -> TaskResult | None:
        file = self.directory / _task_path(task.id) / "result.json"
        try:
            data = file.read_bytes()
            version = msgspec.json.decode(data, type=_Versioned).version
            if version > VERSION:
                raise UsageError(f"{file} is of version {version}. Upgrade jumar, or give another --out.")
            result = msgspec.json.decode(data, type=TaskResult)
        except (FileNotFoundError, *DECODE_ERRORS):  # as after a power cut
            return None
        return result if result.id == task.id else None

    def save(self, output: JobOutput) -> TaskResult:
        place = _task_path(output.result.id)
        journal = f"{place}/journal.jsonl"
        result = msgspec.structs.replace(output.result, journal=journal if output.journal else "")
        (self.directory / place / "result.json").unlink(missing_ok=True)
        (self.directory / journal).unlink(missing_ok=True)
        if output.journal:
            write_atomic(self.directory / journal, output.journal)
        write_atomic(self.directory / place / "patch.diff", result.patch.encode())
        write_atomic(self.directory / place / "result.json", msgspec.json.encode(result) + b"\n")
        return result

    def spend(self, usd: float) -> None:
        """Record one model call's cost at once, so that work lost to a kill still counts."""
        with self._ledger.open("ab") as file:
            file.write(msgspec.json.encode(_Spending(VERSION, usd)) + b"\n")

    def spent(self) -> float:
        data = self._ledger.read_bytes() if self._ledger.exists() else b""
        whole = data[: data.rfind(b"\n") + 1]
        if whole != data:
            os.truncate(self._ledger, len(whole))
        try:
            return sum(entry.usd for entry in msgspec.json.Decoder(_Spending).decode_lines(whole))
        except DECODE_ERRORS as error:
            raise UsageError(f"{self._ledger} is damaged ({error}). Remove it to count from zero.") from None

    def summarise(self, results: Sequence[TaskResult]) -> None:
        encoder = msgspec.json.Encoder()
        predictions = [  # in SWE-bench's format, which makes a directory of the model's name
            {"instance_id": r.id, "model_name_or_path": f"jumar/{r.model or 'none'}", "model_patch": r.patch}
            for r in results
        ]
        write_atomic(self.directory / "results.jsonl", encoder.encode_lines(results))
        write_atomic(self.directory / "predictions.jsonl", encoder.encode_lines(predictions))

    def close(self) -> None:
        self._lock.release()


def holds_results(directory: Path) -> bool:
    """Whether a directory holds the results of a batch or an evaluation."""
    return any(os.path.isfile(directory / inner / "lock") for inner in ("tasks", "runs"))


def lock_output(directory: Path, inner: str) -> SessionLock:
    """Lock an output directory. Users may have an `inner` directory too, so the lock file marks jumar's."""
    try:
        others = {*directory.glob("[!.]*"), *directory.glob(f"{inner}/*")} - {directory / inner}
        if others and directory / inner / "lock" not in others:
            raise UsageError(f"{directory} holds other files. Give --out a new directory.")
        (directory / inner).mkdir(parents=True, exist_ok=True)
        return SessionLock(directory / inner)
    except SessionBusy:
        raise UsageError(f"Another run is writing to {directory}. Wait, or give another --out.") from None
    except OSError as error:
        raise UsageError(f"{directory} cannot be written: {error.strerror}. Give another --out.") from None


def _task_path(task_id: str) -> str:
    """A task's directory. Ids that differ only in case, or in unsafe characters, get different ones."""
    name = re.sub(r"[^a-z0-9_-]", "_", task_id.lower())[:100]
    if name != task_id:
        name += f".{hashlib.sha256(task_id.encode()).hexdigest()[:10]}"
    return f"tasks/{name}"
