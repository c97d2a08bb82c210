"""The messages between jumar and its worker processes. Each is one line of JSON."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from jumar.core.types.progress import Working
from jumar.util.errors import UsageError

SLOTS = 4
"""How many replies the engine writes at once. Its matrix routines take four rows at a time."""

ReportProgress = Callable[[Working], None]


class ModelUnavailable(UsageError):
    """The hub cannot be reached, or will not serve this model."""


class Repo(Struct, frozen=True):
    """A Hugging Face repository, with an optional quantisation."""

    id: str
    quant: str = ""

    def __str__(self) -> str:
        return f"{self.id}:{self.quant}" if self.quant else self.id


class HubSnapshot(Struct, frozen=True):
    """A repository's model in the hub's cache: a GGUF file, or the directory of a checkpoint."""

    repo: Repo
    path: str


class DownloadPlan(Struct, frozen=True):
    repo: Repo
    sizes: dict[str, int | None]
    """The weight files that remain to be fetched. A size is None if the hub does not give it."""


class LoadedModel(Struct, frozen=True):
    """What the engine reports once it has loaded a model."""

    window: int
    special_tokens: list[str]
    """Strings that the tokenizer or the chat template would not treat as text."""
    has_template: bool


class FindCachedJob(Struct, frozen=True, tag=True):
    """Look for a model in the hub's local cache."""

    repo: Repo


class PlanDownloadJob(Struct, frozen=True, tag=True):
    """Find out which files a model needs, and check that they fit on disk."""

    repo: Repo
    cache: str


class DownloadJob(Struct, frozen=True, tag=True):
    plan: DownloadPlan


class ConvertJob(Struct, frozen=True, tag=True):
    """Convert a safetensors checkpoint to GGUF."""

    name: str
    directory: str
    target: str
    quant: str = "Q8_0"


class ServeJob(Struct, frozen=True, tag=True):
    """Serve a GGUF file on a Unix socket."""

    path: str
    socket: str
    key: str


WorkerJob = FindCachedJob | PlanDownloadJob | DownloadJob | ConvertJob | ServeJob


class WorkerError(Struct, frozen=True):
    kind: Literal["usage", "unavailable", "internal"]
    message: str


class WorkerMessage(Struct, frozen=True, omit_defaults=True):
    """A message from the worker: progress, any number of times, and then an error or the result."""

    progress: Working | None = None
    error: WorkerError | None = None
    result: object = None
