"""Reads a safetensors checkpoint of the Llama architecture."""

import math
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from jumar.models.local import files
from jumar.util.errors import UsageError

ITEM_BYTES = {"BF16": 2, "F16": 2, "F32": 4}
_MAX_HEADER_BYTES = 100_000_000


class LlamaConfig(Struct, frozen=True):
    """The fields of config.json that conversion needs."""

    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    vocab_size: int
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    max_position_embeddings: int = 2048
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10_000.0
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None


class Tensor(Struct, frozen=True):
    """Where one tensor's data is stored."""

    name: str
    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]


class _HeaderEntry(Struct):
    """One tensor in a safetensors header."""

    dtype: str
    shape: tuple[int, ...]
    data_offsets: tuple[int, int]


def unsupported(name: str, reason: str) -> UsageError:
    return UsageError(
        f"{name} cannot be converted: {reason}. Use a GGUF build of it instead, "
        "as local/OWNER/NAME-GGUF or local/FILE.gguf."
    )


def read_config(directory: Path, name: str) -> LlamaConfig:
    data = files.read_json(directory / "config.json")
    kind = data.get("model_type")
    if kind != "llama":
        raise unsupported(name, f"its architecture is {kind or 'not named'}, and only llama is supported")
    if data.get("quantization_config"):
        raise unsupported(name, "its weights are already quantised")
    activation = data.get("hidden_act", "silu")
    if activation != "silu":
        raise unsupported(name, f"its activation, {activation}, is not supported")
    rope: dict[str, Any] = data.get("rope_scaling") or data.get("rope_parameters") or {}
    scaling = rope.get("rope_type", rope.get("type", "default"))
    if scaling != "default":
        raise unsupported(name, f"its RoPE scaling, {scaling}, is not supported")
    try:
        return msgspec.convert(rope | data, LlamaConfig)
    except msgspec.ValidationError as error:
        raise UsageError(f"{directory / 'config.json'} is not valid: {error}. Download it again.") from None


def read_tensors(directory: Path, name: str) -> list[Tensor]:
    tensors = [tensor for shard in files.shards(directory) for tensor in _read_shard(directory / shard, name)]
    return sorted(tensors, key=lambda tensor: tensor.name)


def _read_shard(path: Path, name: str) -> list[Tensor]:
    if not path.is_file():
        raise UsageError(f"{path} is missing. Download the whole checkpoint, or use a GGUF file.")
    damaged = UsageError(f"{path} is damaged or truncated. Delete it and download it again.")
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        try:
            header = msgspec.json.decode(file.read(min(length, _MAX_HEADER_BYTES)), type=dict[str, Any])
            header.pop("__metadata__", None)
            entries = msgspec.convert(header, dict[str, _HeaderEntry])
        except ValueError:
            raise damaged from None
    tensors = []
    data_size = path.stat().st_size - 8 - length
    for key, entry in entries.items():
        if key.endswith("rotary_emb.inv_freq"):  # derived from the config
            continue
        if entry.dtype not in ITEM_BYTES:
            raise unsupported(name, f"{key} is stored as {entry.dtype}")
        start, end = entry.data_offsets
        if (
            not 0 <= start < end <= data_size
            or end - start != math.prod(entry.shape) * ITEM_BYTES[entry.dtype]
        ):
            raise damaged
        tensors.append(Tensor(key, path, 8 + length + start, entry.dtype, entry.shape))
    return tensors
