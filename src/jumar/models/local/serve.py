"""Runs llama.cpp's server on a private socket, in a worker process, set up to suit the model and machine."""

import contextlib
import mmap
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jumar.models.local.jobs import SLOTS, LoadedModel, ServeJob
from jumar.util.errors import UsageError

MAX_WINDOW = 16_384
_SPECIAL_TYPES = (2, 3, 4)  # unknown, control, user-defined: the tokens that are matched before any others
_TEMPLATE_SWITCHES = ("/think", "/no_think", "/system_override")  # SmolLM3 finds them even inside a path
_FEW_CORES = 4
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_MAX_LENGTH = 2**25  # so that a damaged length cannot make it read the weights as one value


@contextlib.contextmanager
def serving(job: ServeJob) -> Iterator[LoadedModel]:
    metadata = read_metadata(Path(job.path))
    trained = metadata.get(f"{metadata.get('general.architecture')}.context_length")
    window = trained if isinstance(trained, int) and 0 < trained < MAX_WINDOW else MAX_WINDOW
    try:
        import xllamacpp
    except ImportError as error:
        fix = "Serve the model with Ollama or llama-server instead."
        if "libgomp" in str(error):
            fix = "Install the OpenMP runtime: apt install libgomp1, or dnf install libgomp."
        raise UsageError(f"The embedded engine cannot start ({error}). {fix}") from None

    params = xllamacpp.CommonParams()
    params.model.path = job.path
    params.n_ctx = window
    _tune(params, xllamacpp)
    params.verbosity = 1  # errors only
    params.hostnames = [job.socket]
    params.api_keys = [job.key]
    params.ui = params.endpoint_slots = False
    params.offline = True
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:
        raise UsageError(
            f"{job.path} could not be loaded. If it is damaged, delete it and get it again; "
            "if it is too new or too large, upgrade xllamacpp or choose another model."
        ) from None
    tokens, types = (metadata.get(f"tokenizer.ggml.{key}", ()) for key in ("tokens", "token_type"))
    special = [token for token, kind in zip(tokens, types, strict=False) if kind in _SPECIAL_TYPES]
    template = str(metadata.get("tokenizer.chat_template", ""))
    special += [switch for switch in _TEMPLATE_SWITCHES if f'"{switch}"' in template]
    yield LoadedModel(window, special, bool(template))
    del server


def _tune(params: Any, xllamacpp: Any) -> None:
    """Set what decides the speed. benchmarks/engine.py measures it."""
    params.n_batch = params.n_ubatch = 128  # how often reading a prompt reports progress
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = usable_cores()
    params.cache_ram_mib = 1_024  # earlier prompts, kept for when a side request comes between two steps
    params.warmup = False

    params.n_parallel = SLOTS
    params.kv_unified = True  # the slots share one window, and one copy of a common prompt
    params.cache_idle_slots = False  # or each batch would fill the cache with copies of its prompt

    # Where the last three tokens occurred before, guess that the same seven follow, and check them at once.
    params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    params.speculative.ngram_simple.size_n = 3
    params.speculative.ngram_simple.size_m = 7

    if not any(device["type"].name.endswith("GPU") for device in xllamacpp.get_device_info()):
        # On a CPU, flash attention reads prompts a fifth slower.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
        params.fit_params = False  # a trial load, to share the layers among GPUs


def usable_cores(root: Path = Path("/")) -> int:
    """Count the cores to use. llama.cpp's threads wait for each other, so one too many slows them all."""
    if not hasattr(os, "sched_getaffinity"):
        return max(1, (os.cpu_count() or 2) // 2)
    allowed = os.sched_getaffinity(0)
    topology = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    physical = {_read(root / topology.format(cpu)) or cpu for cpu in allowed}
    # A core's second thread helps only when there are few cores.
    return min([max(len(physical), min(len(allowed), _FEW_CORES)), *_quotas(root)])


def _quotas(root: Path) -> list[int]:
    """The CPU limits of this process's control group and its parents, such as a container's `--cpus`."""
    groups = root / "sys/fs/cgroup"
    limits = [f"{_read(groups / 'cpu/cpu.cfs_quota_us')} {_read(groups / 'cpu/cpu.cfs_period_us')}"]
    own = Path(_read(root / "proc/self/cgroup").partition("0::/")[2].split("\n")[0])
    limits += [_read(groups / group / "cpu.max") for group in (own, *own.parents)]
    quotas = []
    for limit in limits:
        with contextlib.suppress(ValueError):
            quota, period = map(int, limit.split())
            if quota > 0:
                quotas.append(max(1, quota // period))
    return quotas


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def read_metadata(path: Path) -> dict[str, Any]:
    """Read a GGUF file's metadata. The `gguf` package's reader takes many seconds over a vocabulary."""
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise UsageError(
                f"{path} is not a GGUF file. Name a GGUF file, or a safetensors checkpoint's directory."
            )
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                _, _, _, count = _unpack(data, "4sIQQ")
                return {_value(data, _STRING): _value(data, *_unpack(data, "I")) for _ in range(count)}
            except (struct.error, KeyError, OverflowError, RecursionError):
                raise UsageError(f"{path} is damaged or truncated. Delete it and get it again.") from None


def _unpack(data: mmap.mmap, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", data.read(struct.calcsize(f"<{layout}")))


def _length(data: mmap.mmap) -> int:
    length = int(_unpack(data, "Q")[0])
    if length > _MAX_LENGTH:
        raise OverflowError
    return length


def _value(data: mmap.mmap, kind: int) -> Any:
    if kind == _STRING:
        return _unpack(data, f"{_length(data)}s")[0].decode(errors="replace")
    if kind != _ARRAY:
        return _unpack(data, _NUMBERS[kind])[0]
    (kind,) = _unpack(data, "I")
    count = _length(data)
    if kind in _NUMBERS:
        return _unpack(data, f"{count}{_NUMBERS[kind]}")
    return [_value(data, kind) for _ in range(count)]
