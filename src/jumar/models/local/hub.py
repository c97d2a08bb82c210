"""Finding and fetching a model on the Hugging Face hub. Runs in a worker."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hf
from huggingface_hub import constants, errors

from jumar.core.types.progress import Working
from jumar.models.local import files
from jumar.models.local.errors import Unavailable, nearest_existing, require_space
from jumar.models.local.jobs import Plan, PlanDownload, Repo, Report, Snapshot
from jumar.util.errors import UsageError
from jumar.util.text import shorten

TIMEOUT_SECONDS = 30
ABANDONED_AFTER_SECONDS = 3_600
CONVERTED_SHARE = 0.54  # Q8_0 takes 8.5 bits for every 16


def find_cached(repo: Repo) -> Snapshot | None:
    """Looks at the disk alone."""
    try:
        folder = _home(repo) / "snapshots" / (_home(repo) / "refs" / "main").read_text().strip()
    except OSError:
        return None
    names = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    whole = [name for name in files.gguf_models(names) if names.issuperset(files.parts(name))]
    if name := files.choose_gguf(whole, repo.quant):
        return Snapshot(Repo(repo.id, files.quant_of(name) or repo.quant), str(folder / name))
    needed = ["config.json", "tokenizer.json", "tokenizer_config.json", *files.shards(folder)]
    return Snapshot(repo, str(folder)) if not repo.quant and names.issuperset(needed) else None


def plan_download(job: PlanDownload) -> Plan:
    """Fetches no weights: only what shows whether they are of use, and whether they fit."""
    repo = job.repo
    with _explained(repo):
        info = hf.model_info(repo.id, timeout=TIMEOUT_SECONDS)
        names = [sibling.rfilename for sibling in info.siblings or ()]
        folder = _home(repo) / "snapshots" / str(info.sha)
        models = files.gguf_models(names)
        if name := files.choose_gguf(models, repo.quant):
            repo, wanted = Repo(repo.id, files.quant_of(name) or repo.quant), files.parts(name)
        elif models:
            raise Unavailable(f"Choose one of its files as local/{repo.id}:QUANT: {files.choices(models)}.")
        elif repo.quant:
            raise Unavailable(f"{repo.id} has no GGUF files. Leave out ':{repo.quant}'.")
        elif "config.json" in names and (files.WEIGHTS in names or files.INDEX in names):
            wanted = _vet_checkpoint(repo, names, folder)
        else:
            raise Unavailable(f"{repo.id} has no GGUF file and no safetensors checkpoint. Choose another.")
        sizes = {name: _size(repo, name) for name in wanted if not (folder / name).exists()}

    _sweep(repo)
    size = sum(size or 0 for size in sizes.values())
    if not models:
        cache, converted = Path(job.cache), int(size * CONVERTED_SHARE)
        require_space(cache, converted, f"Converting {repo}")
        if nearest_existing(cache).stat().st_dev == nearest_existing(folder).stat().st_dev:
            size += converted
    require_space(Path(constants.HF_HUB_CACHE), size, f"Getting {repo}")
    return Plan(repo, sizes)


def download(plan: Plan, report: Report) -> Snapshot:
    total = 0 if None in plan.sizes.values() else sum(size or 0 for size in plan.sizes.values())
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        report(Working(f"Downloading {plan.repo}", min(done, total or done), total, "bytes"))

    class Bar(contextlib.nullcontext[Any]):
        """Stands in for the library's progress bar."""

        def __init__(self, **_: object) -> None:
            super().__init__(self)

        update = staticmethod(advance)

    bar: Any = Bar
    advance(0)
    with _explained(plan.repo):
        for name in plan.sizes:
            hf.hf_hub_download(plan.repo.id, name, tqdm_class=bar)
    if snapshot := find_cached(plan.repo):
        return snapshot
    raise Unavailable(f"{plan.repo} is incomplete, or changed during the download. Try again.")


def _vet_checkpoint(repo: Repo, names: list[str], folder: Path) -> list[str]:
    from jumar.models.local.checkpoint import read_config
    from jumar.models.local.vocabulary import read_vocabulary

    hf.hf_hub_download(repo.id, "config.json")
    config = read_config(folder, repo.id)
    for name in files.DESCRIPTIONS[1:]:
        if name in names:
            hf.hf_hub_download(repo.id, name)
    read_vocabulary(folder, config, repo.id)
    return files.shards(folder)


def _size(repo: Repo, name: str) -> int | None:
    # A model's listing often leaves sizes out; the file's own headers have them.
    return hf.get_hf_file_metadata(hf.hf_hub_url(repo.id, name), timeout=TIMEOUT_SECONDS).size


def _home(repo: Repo) -> Path:
    return Path(constants.HF_HUB_CACHE).absolute() / f"models--{repo.id.replace('/', '--')}"


def _sweep(repo: Repo) -> None:
    """The library never resumes or removes a partial file that a power cut left."""
    for path in (_home(repo) / "blobs").glob("*.incomplete"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                path.unlink()


@contextlib.contextmanager
def _explained(repo: Repo) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError as error:
        raise UsageError(f"{repo.id} is not a repository's name: {error}") from None
    except errors.OfflineModeIsEnabled:
        raise Unavailable(f"{repo} is not downloaded, and HF_HUB_OFFLINE is set. Unset it.") from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        fix = "Check the name; a gated or private model needs HF_TOKEN."
        fix = fix if status in (401, 403, 404) else "Try again later."
        raise Unavailable(f"{constants.ENDPOINT} answered {status} for {repo}. {fix}") from None
    except (httpx2.HTTPError, errors.LocalEntryNotFoundError, errors.FileMetadataError) as error:
        cause = shorten(str(error.__cause__ or error).strip().split("\n")[0], 200) or type(error).__name__
        raise Unavailable(
            f"{repo} could not be fetched from {constants.ENDPOINT} ({cause}). "
            "Check the network, or name a model on disk: local/PATH."
        ) from None
