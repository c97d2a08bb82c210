"""Runs llama.cpp's server on a private socket, in a worker process."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from jumar.models.local.cpu_cores import usable_cores
from jumar.models.local.gguf_header import read_metadata
from jumar.models.local.jobs import LoadedModel, ServeJob
from jumar.util.errors import UsageError

MAX_WINDOW = 16_384
_SPECIAL_TYPES = (2, 3, 4)  # unknown, control, user-defined: the tokens that are matched before any others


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
    params.n_parallel = 1
    params.n_batch = params.n_ubatch = 128  # how often reading a prompt reports progress
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = usable_cores()
    params.cache_ram_mib = 1_024  # earlier prompts, kept for when a side request comes between two steps
    params.warmup = False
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
    yield LoadedModel(window, special, "tokenizer.chat_template" in metadata)
    del server
