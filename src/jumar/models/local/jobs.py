"""What the harness and its worker processes say to each other, as one line of JSON each."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from jumar.core.types.progress import Working

Report = Callable[[Working], None]


class Repo(Struct, frozen=True):
    id: str
    quant: str = ""

    def __str__(self) -> str:
        return f"{self.id}:{self.quant}" if self.quant else self.id


class Snapshot(Struct, frozen=True):
    """A repository's model in the hub's cache: a GGUF file, or the folder of a checkpoint."""

    repo: Repo
    path: str


class Plan(Struct, frozen=True):
    repo: Repo
    sizes: dict[str, int | None]
    """The weight files that are still to fetch. A size is None where the hub does not tell."""


class Loaded(Struct, frozen=True):
    window: int
    special_tokens: list[str]
    has_template: bool


class FindCached(Struct, frozen=True, tag=True):
    repo: Repo


class PlanDownload(Struct, frozen=True, tag=True):
    repo: Repo
    cache: str


class Download(Struct, frozen=True, tag=True):
    plan: Plan


class Convert(Struct, frozen=True, tag=True):
    name: str
    folder: str
    target: str


class Serve(Struct, frozen=True, tag=True):
    path: str
    socket: str
    key: str


Job = FindCached | PlanDownload | Download | Convert | Serve


class Failure(Struct, frozen=True):
    kind: Literal["usage", "unavailable", "fault"]
    message: str


class Line(Struct, frozen=True, omit_defaults=True):
    """From the worker: progress, any number of times, and then a failure or the result."""

    progress: Working | None = None
    failure: Failure | None = None
    result: object = None
