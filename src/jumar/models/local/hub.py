"""Finds and downloads a model on the Hugging Face hub. Runs in a worker process."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hf
from huggingface_hub import constants, errors

from jumar.core.types.progress import Working
from jumar.models.local import files, jobs
from jumar.models.local.jobs import DownloadPlan, HubSnapshot, ModelUnavailable, Repo
from jumar.util.errors import UsageError
from jumar.util.text import join_truncated, shorten

TIMEOUT_SECONDS = 30
ABANDONED_AFTER_SECONDS = 3_600


def find_cached(repo: Repo) -> HubSnapshot | None:
    """Find a complete model in the hub's cache, without using the network."""
    try:
        commit = (_cache_path(repo) / "refs" / "main").read_text().strip()
    except OSError:
        return None
    directory = _cache_path(repo) / "snapshots" / commit
    names = {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}
    whole = [name for name in files.gguf_models(names) if names.issuperset(files.parts(name))]
    if name := files.choose_gguf(whole, repo.quant):
        return HubSnapshot(Repo(repo.id, files.quant_of(name) or repo.quant), str(directory / name))
    needed = ["config.json", "tokenizer.json", "tokenizer_config.json", *files.shards(directory)]
    if files.can_convert(repo.quant) and names.issuperset(needed):
        return HubSnapshot(repo, str(directory))
    return None


def plan_download(job: jobs.PlanDownloadJob) -> DownloadPlan:
    """Choose the files to fetch, and check that they are usable and fit on disk. Fetches no weights."""
    repo = job.repo
    with _translate_errors(repo):
        info = hf.model_info(repo.id, timeout=TIMEOUT_SECONDS)
        names = [sibling.rfilename for sibling in info.siblings or ()]
        directory = _cache_path(repo) / "snapshots" / str(info.sha)
        models = files.gguf_models(names)
        if name := files.choose_gguf(models, repo.quant):
            repo = Repo(repo.id, files.quant_of(name) or repo.quant)
            wanted = files.parts(name)
        elif models:
            choices = join_truncated(sorted({files.quant_of(model) or model for model in models}), 30)
            raise ModelUnavailable(f"Choose a file as local/{repo.id}:QUANT: {choices}.")
        elif not files.can_convert(repo.quant):
            choices = " or ".join(files.CONVERSIONS)
            raise ModelUnavailable(
                f"{repo.id} has no GGUF files. Leave out ':{repo.quant}', or use {choices}."
            )
        elif "config.json" in names and (files.WEIGHTS in names or files.INDEX in names):
            wanted = _check_checkpoint(repo, names, directory)
        else:
            raise ModelUnavailable(f"{repo.id} has no GGUF file or safetensors checkpoint. Choose another.")
        sizes = {name: _size(repo, name) for name in wanted if not (directory / name).exists()}

    _remove_partial_files(repo)
    size = sum(size or 0 for size in sizes.values())
    if not models:
        cache = Path(job.cache)
        converted = int(size * files.CONVERSIONS[repo.quant.upper() or files.default_conversion(size)])
        files.require_space(cache, converted, f"Converting {repo}")
        if files.nearest_existing(cache).stat().st_dev == files.nearest_existing(directory).stat().st_dev:
            size += converted
    files.require_space(Path(constants.HF_HUB_CACHE), size, f"Getting {repo}")
    return DownloadPlan(repo, sizes)


def download(plan: DownloadPlan, report: jobs.ReportProgress) -> HubSnapshot:
    total = 0 if None in plan.sizes.values() else sum(size or 0 for size in plan.sizes.values())
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        report(Working(f"Downloading {plan.repo}", min(done, total or done), total, "bytes"))

    class ProgressBar(contextlib.nullcontext[Any]):
        """Stands in for the library's progress bar."""

        def __init__(self, **_: object) -> None:
            super().__init__(self)

        update = staticmethod(advance)

    bar: Any = ProgressBar
    advance(0)
    with _translate_errors(plan.repo):
        for name in plan.sizes:
            hf.hf_hub_download(plan.repo.id, name, tqdm_class=bar)
    if snapshot := find_cached(plan.repo):
        return snapshot
    raise ModelUnavailable(f"{plan.repo} is incomplete, or changed during the download. Try again.")


def _check_checkpoint(repo: Repo, names: list[str], directory: Path) -> list[str]:
    from jumar.models.local.checkpoint import read_config, read_vocabulary  # loads NumPy

    hf.hf_hub_download(repo.id, "config.json")
    config = read_config(directory, repo.id)
    for name in files.METADATA_FILES[1:]:
        if name in names:
            hf.hf_hub_download(repo.id, name)
    read_vocabulary(directory, config, repo.id)
    return files.shards(directory)


def _size(repo: Repo, name: str) -> int | None:
    # A model's listing often leaves sizes out; the file's own headers have them.
    return hf.get_hf_file_metadata(hf.hf_hub_url(repo.id, name), timeout=TIMEOUT_SECONDS).size


def _cache_path(repo: Repo) -> Path:
    return Path(constants.HF_HUB_CACHE).absolute() / f"models--{repo.id.replace('/', '--')}"


def _remove_partial_files(repo: Repo) -> None:
    """Delete old partial downloads, as after a power cut. The library never resumes or removes them."""
    for path in (_cache_path(repo) / "blobs").glob("*.incomplete"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                path.unlink()


@contextlib.contextmanager
def _translate_errors(repo: Repo) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError as error:
        raise UsageError(f"{repo.id} is not a valid repository name: {error}") from None
    except errors.OfflineModeIsEnabled:
        raise ModelUnavailable(f"{repo} is not downloaded, and HF_HUB_OFFLINE is set. Unset it.") from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        fix = "Check the name; a gated or private model needs HF_TOKEN."
        fix = fix if status in (401, 403, 404) else "Try again later."
        raise ModelUnavailable(f"{constants.ENDPOINT} answered {status} for {repo}. {fix}") from None
    except (httpx2.HTTPError, errors.LocalEntryNotFoundError, errors.FileMetadataError) as error:
        cause = shorten(str(error.__cause__ or error).strip().split("\n")[0], 200) or type(error).__name__
        raise ModelUnavailable(
            f"{repo} could not be fetched from {constants.ENDPOINT} ({cause}). "
            "Check the network, or name a model on disk: local/PATH."
        ) from None
