"""Resolves what follows `local/` to a GGUF file on disk, downloading and converting it if needed."""

import hashlib
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from jumar.core.protocols.approval import Answer, Question
from jumar.core.types.progress import Emit, WarningMessage, Working
from jumar.models.local import files, jobs
from jumar.models.local.jobs import DownloadPlan, HubSnapshot, ModelUnavailable, Repo
from jumar.models.local.worker_process import WorkerProcess
from jumar.util.errors import Flag, UsageError
from jumar.util.text import join_truncated, printable, replace_surrogates

DEFAULT = Repo("Qwen/Qwen3-4B-GGUF", "Q4_K_M")
FALLBACK = Repo("HuggingFaceTB/SmolLM2-1.7B-Instruct")
ASK_FROM_BYTES = 1_000_000_000

_VERSION = "v1"  # a new version makes earlier conversions stale
_REPO = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w./-]+))?", re.ASCII)
_FORMS = "Use local/default, local/OWNER/NAME[:QUANT], or local/PATH for a GGUF file or a model directory."


class Weights(Struct, frozen=True):
    """A GGUF file, and the model name that the user sees."""

    name: str
    path: Path


class WeightsResolver(Struct, frozen=True):
    """Finds a model's weights on disk, in the hub's cache or on the hub."""

    cache: Path
    emit: Emit
    confirm: Callable[[Question], Awaitable[Answer]]
    environ: Mapping[str, str]

    async def resolve(self, source: str) -> Weights:
        if source == "default":
            return await self._default()
        if not source:
            raise UsageError(f"No model is named after local/. {_FORMS}")
        path = self._path(source)
        if replace_surrogates(str(path)) != str(path):
            raise UsageError(f"The engine cannot open {printable(str(path))}: rename it to valid UTF-8.")
        try:
            if os.path.exists(path):
                return await self._on_disk(path)
        except OSError as error:
            raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
        match = _REPO.fullmatch(source)
        if not match or match[1].lower().endswith(".gguf"):
            raise UsageError(f"There is no model at {path}. {_FORMS}")
        repo = Repo(match[1], match[2] or "")
        return await self._cached(repo) or await self._fetch(repo)

    def _path(self, source: str) -> Path:
        home = self.environ.get("HOME")
        if home and source.partition("/")[0] == "~":
            source = home + source[1:]
        return Path(os.path.abspath(os.path.expanduser(source)))

    async def _default(self) -> Weights:
        if weights := await self._cached(DEFAULT):
            return weights
        if weights := await self._cached(FALLBACK):
            how = f"To get the stronger default, run once with --model local/{DEFAULT}."
            self.emit(WarningMessage(f"Using {FALLBACK}, which is already downloaded. {how}"))
            return weights
        try:
            return await self._fetch(DEFAULT)
        except ModelUnavailable as error:
            self.emit(WarningMessage(f"The default model is unavailable, so {FALLBACK} is used. {error}"))
        return await self._fetch(FALLBACK)

    async def _on_disk(self, path: Path) -> Weights:
        if path.is_file():
            return Weights(str(path), path)
        names = os.listdir(path)
        models = files.gguf_models(names)
        if len(models) == 1:
            return Weights(str(path / models[0]), path / models[0])
        if models:
            listed = join_truncated(models)
            raise UsageError(f"{path} contains several models: {listed}. Name one, as local/{path}/FILE.")
        if "config.json" not in names:
            raise UsageError(f"{path} contains no GGUF file and no checkpoint (config.json). {_FORMS}")
        parts = [path / name for name in (*files.METADATA_FILES, *files.shards(path)) if name in names]
        state = [(str(part.resolve()), part.stat().st_size, part.stat().st_mtime_ns) for part in parts]
        digest = hashlib.sha256(ascii(state).encode()).hexdigest()
        return await self._convert(str(path), path, f"{path.name[:50]}+{digest[:12]}")

    async def _cached(self, repo: Repo) -> Weights | None:
        if snapshot := await self._run(jobs.FindCachedJob(repo), HubSnapshot | None):
            return await self._prepare(snapshot)
        # A conversion is enough: its checkpoint may have been deleted to save space.
        if not files.can_convert(repo.quant):
            return None
        earlier = list(self.cache.glob(f"{_stem(repo)}@*.{_VERSION}.{repo.quant.upper() or '*'}.gguf"))
        return Weights(str(repo), max(earlier, key=os.path.getmtime)) if earlier else None

    async def _fetch(self, repo: Repo) -> Weights:
        self.emit(Working(f"Looking up {repo}"))
        plan: DownloadPlan = await self._run(jobs.PlanDownloadJob(repo, str(self.cache)), DownloadPlan)
        size = sum(size or 0 for size in plan.sizes.values())
        unknown = None in plan.sizes.values()
        if unknown or size >= ASK_FROM_BYTES:
            amount = "size unknown" if unknown else files.format_size(size)
            reason = "The model is not on this machine yet. It is downloaded once and kept."
            answer = await self.confirm(Question("download", f"{plan.repo} ({amount})", reason))
            if not answer.approved:
                raise UsageError(
                    f"{plan.repo} ({amount}) was not downloaded. Pass ",
                    Flag("--yes"),
                    " to allow the download, or choose another model with ",
                    Flag("--model"),
                    ".",
                )
        return await self._prepare(await self._run(jobs.DownloadJob(plan), HubSnapshot))

    async def _prepare(self, snapshot: HubSnapshot) -> Weights:
        name, path = str(snapshot.repo), Path(snapshot.path)
        if path.is_file():
            return Weights(name, path)
        return await self._convert(
            name, path, f"{_stem(snapshot.repo)}@{path.name[:12]}", snapshot.repo.quant
        )

    async def _convert(self, name: str, directory: Path, stem: str, quant: str = "") -> Weights:
        targets = {one: self.cache / f"{stem}.{_VERSION}.{one}.gguf" for one in files.CONVERSIONS}
        quant = quant.upper() or _choose_conversion(directory, targets)
        target = targets[quant]
        if not os.path.exists(target):
            self.emit(Working(f"Converting {name}"))
            await self._run(jobs.ConvertJob(name, str(directory), str(target), quant), str)
        return Weights(name, target)

    async def _run(self, job: jobs.WorkerJob, result: Any) -> Any:
        worker = await WorkerProcess.start(self.environ)
        try:
            return await worker.run(job, result, self.emit)
        finally:
            await worker.stop()


def _choose_conversion(directory: Path, targets: dict[str, Path]) -> str:
    """The default for the checkpoint's size, unless it has only been converted to another."""
    shards = [directory / name for name in files.shards(directory)]
    default = files.default_conversion(sum(shard.stat().st_size for shard in shards if shard.exists()))
    return next((quant for quant in (default, *targets) if os.path.exists(targets[quant])), default)


def _stem(repo: Repo) -> str:
    return repo.id.replace("/", "--")
