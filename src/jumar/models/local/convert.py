"""Converts a safetensors checkpoint to GGUF, a few megabytes at a time. Runs in a worker process."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind

from jumar.core.types.progress import Working
from jumar.models.local import checkpoint
from jumar.models.local.checkpoint import LlamaConfig, Tensor, Vocabulary
from jumar.models.local.files import require_space
from jumar.models.local.jobs import ConvertJob, ReportProgress
from jumar.util.locks import lock

_SLICE_ITEMS = 1 << 20
_DTYPES: dict[str, Any] = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}


def convert(job: ConvertJob, report: ReportProgress) -> str:
    directory, target = Path(job.directory), Path(job.target)
    config = checkpoint.read_config(directory, job.name)
    vocabulary = checkpoint.read_vocabulary(directory, config, job.name)
    tensors = checkpoint.read_tensors(directory, job.name)
    quant = Kind[job.quant]
    target.parent.mkdir(parents=True, exist_ok=True)
    with (target.parent / ".lock").open("a") as lock_file:
        if not lock(lock_file, wait=False):
            report(Working("Waiting for another conversion"))
            lock(lock_file)
        if target.exists():
            return job.target
        # Every conversion uses this name, so that the next one replaces a file left by a power cut.
        partial = target.with_name("converting.partial")
        partial.unlink(missing_ok=True)
        require_space(target.parent, sum(_size(t, quant) for t in tensors), f"Converting {job.name}")
        try:
            writer = gguf.GGUFWriter(partial, config.model_type)
            writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{job.quant}"])
            _add_metadata(writer, job.name, config, vocabulary)
            _write(writer, job.name, config, tensors, quant, report)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    return job.target


def _add_metadata(writer: gguf.GGUFWriter, name: str, config: LlamaConfig, vocabulary: Vocabulary) -> None:
    head_size = config.head_dim or config.hidden_size // config.num_attention_heads
    writer.add_name(name)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads or config.num_attention_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config.rope_theta)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    if config.model_type == "granite":
        writer.add_attention_scale(config.attention_multiplier)
        writer.add_embedding_scale(config.embedding_multiplier)
        writer.add_residual_scale(config.residual_multiplier)
        writer.add_logit_scale(config.logits_scaling)

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(vocabulary.pre_tokenizer)
    writer.add_token_list(vocabulary.tokens)
    writer.add_token_types(vocabulary.types)
    writer.add_token_merges(vocabulary.merges)
    writer.add_add_bos_token(vocabulary.add_bos)
    if vocabulary.bos is not None:
        writer.add_bos_token_id(vocabulary.bos)
    if vocabulary.eos is not None:
        writer.add_eos_token_id(vocabulary.eos)
    if vocabulary.template:
        writer.add_chat_template(vocabulary.template)


def _write(
    writer: gguf.GGUFWriter,
    name: str,
    config: LlamaConfig,
    tensors: list[Tensor],
    quant: Kind,
    report: ReportProgress,
) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for tensor in tensors:
        renamed = names.get_name(tensor.name, try_suffixes=(".weight", ".bias"))
        if not renamed:
            raise checkpoint.unsupported(name, f"{tensor.name} is not part of the llama architecture")
        size, kind = _size(tensor, quant), _kind(tensor, quant)
        writer.add_tensor_info(renamed, tensor.shape, np.dtype(np.float32), size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    # The writer's own method wants a whole tensor in memory.
    assert writer.fout
    file = writer.fout[0]
    done = 0
    total = sum(_size(tensor, quant) for tensor in tensors)
    for tensor in tensors:
        writer.write_padding(file, file.tell())
        for rows in _slices(tensor, config):
            done += file.write(gguf.quantize(rows, _kind(tensor, quant)).tobytes())
        report(Working(f"Converting {name}", done, total, "bytes"))
    writer.write_padding(file, file.tell())
    file.flush()
    os.fsync(file.fileno())
    writer.close()


def _slices(tensor: Tensor, config: LlamaConfig) -> Iterator[np.ndarray[Any, Any]]:
    count, width = tensor.shape[0], math.prod(tensor.shape[1:])
    heads = 0
    if ".q_proj." in tensor.name:
        heads = config.num_attention_heads
    elif ".k_proj." in tensor.name:
        heads = config.num_key_value_heads or config.num_attention_heads
    step = count // heads if heads else max(1, _SLICE_ITEMS // width)
    with tensor.file.open("rb") as file:
        file.seek(tensor.offset)
        for start in range(0, count, step):
            items = np.fromfile(file, _DTYPES[tensor.dtype], min(step, count - start) * width)
            if tensor.dtype == "BF16":  # the upper half of a float32
                items = (items.astype(np.uint32) << 16).view(np.float32)
            if heads:
                # For RoPE the checkpoint pairs each head's two halves, but llama.cpp pairs adjacent rows.
                items = items.reshape(2, -1, width).swapaxes(0, 1)
            yield items.reshape(-1, width).astype(np.float32)


def _kind(tensor: Tensor, quant: Kind) -> Kind:
    if len(tensor.shape) == 1:
        return Kind.F32
    if tensor.shape[-1] % gguf.GGML_QUANT_SIZES[quant][0]:
        return Kind.F16
    # The embeddings and the output layer lose the most from fewer bits.
    return quant if ".layers." in tensor.name else Kind.Q8_0


def _size(tensor: Tensor, quant: Kind) -> int:
    items, size = gguf.GGML_QUANT_SIZES[_kind(tensor, quant)]
    return math.prod(tensor.shape) // items * size
