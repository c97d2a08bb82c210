"""Reads a Llama, SmolLM3 or Granite checkpoint in safetensors: its config, tensors and tokenizer."""

import math
from pathlib import Path
from typing import Any

import msgspec
from gguf import TokenType
from msgspec import Struct

from jumar.models.local import files
from jumar.util.encoding import decode
from jumar.util.errors import UsageError

ITEM_BYTES = {"BF16": 2, "F16": 2, "F32": 4}
_MAX_HEADER_BYTES = 100_000_000
_NO_ROPE_INTERVAL = 4  # llama.cpp leaves RoPE out of every fourth layer of SmolLM3, whatever the file says
_LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class LlamaConfig(Struct, frozen=True):
    """The fields of config.json that conversion needs."""

    model_type: str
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
    # Granite is Llama with these four factors.
    attention_multiplier: float = 1.0
    embedding_multiplier: float = 1.0
    residual_multiplier: float = 1.0
    logits_scaling: float = 1.0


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
    if kind not in ("llama", "smollm3", "granite"):
        raise unsupported(name, f"its architecture is {kind or 'not named'}, not llama, smollm3 or granite")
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
        config = msgspec.convert(rope | data, LlamaConfig)
    except msgspec.ValidationError as error:
        raise UsageError(f"{directory / 'config.json'} is not valid: {error}. Download it again.") from None
    if kind == "smollm3":
        _check_smollm3_layers(data, config.num_hidden_layers, name)
    return config


def _check_smollm3_layers(data: dict[str, Any], count: int, name: str) -> None:
    expected = [(layer + 1) % _NO_ROPE_INTERVAL != 0 for layer in range(count)]
    interval = data.get("no_rope_layer_interval", _NO_ROPE_INTERVAL)
    if interval != _NO_ROPE_INTERVAL or (data.get("no_rope_layers") or expected) != expected:
        raise unsupported(name, "its layers without RoPE are not every fourth one")
    if data.get("use_sliding_window"):
        raise unsupported(name, "its sliding window is not supported")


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
        size = math.prod(entry.shape) * ITEM_BYTES[entry.dtype]
        if not 0 <= start < end <= data_size or end - start != size:
            raise damaged
        tensors.append(Tensor(key, path, 8 + length + start, entry.dtype, entry.shape))
    return tensors


class Vocabulary(Struct, frozen=True):
    """A tokenizer's tokens, merges and chat template."""

    pre_tokenizer: str
    """llama.cpp's name for the way that text is cut into words."""
    tokens: list[str]
    types: list[int]
    merges: list[str]
    bos: int | None
    eos: int | None
    add_bos: bool
    template: str


def read_vocabulary(directory: Path, config: LlamaConfig, name: str) -> Vocabulary:
    if not (directory / "tokenizer.json").exists():
        raise unsupported(name, "it has no tokenizer.json")
    tokenizer = files.read_json(directory / "tokenizer.json")
    settings = files.read_json(directory / "tokenizer_config.json")
    try:
        pre_tokenizer = _pre_tokenizer(tokenizer)
        if not pre_tokenizer:
            raise unsupported(name, "its tokenizer is not a byte-level BPE of the GPT-2 or SmolLM kind")
        tokens, types = _tokens(tokenizer, config.vocab_size)
        merges = [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
        bos = _token_id(settings.get("bos_token"), tokens, config.bos_token_id)
        eos = _token_id(settings.get("eos_token"), tokens, config.eos_token_id)
        add_bos = bool(settings.get("add_bos_token")) or _prepends_token(tokenizer.get("post_processor"))
        template = _template(directory, settings)
        return Vocabulary(pre_tokenizer, tokens, types, merges, bos, eos, add_bos, template)
    except (LookupError, TypeError, AttributeError) as error:
        raise UsageError(
            f"The tokenizer in {directory} is damaged or belongs to another model ({error!r}). "
            "Download it again."
        ) from None


def _pre_tokenizer(tokenizer: dict[str, Any]) -> str:
    """The pre-tokenizer's name, or "" if unknown: a wrong guess would quietly make the model worse."""
    model = tokenizer["model"]
    first = tokenizer.get("pre_tokenizer") or {}
    if model.get("type") != "BPE" or tokenizer.get("normalizer"):
        return ""
    *before, last = first.get("pretokenizers") or [first]
    if last.get("type") != "ByteLevel" or last.get("add_prefix_space"):
        return ""
    if not last.get("use_regex", True):
        split = {
            "type": "Split",
            "pattern": {"Regex": _LLAMA3_WORDS},
            "behavior": "Isolated",
            "invert": False,
        }
        return "smaug-bpe" if before == [split] else ""
    if model.get("ignore_merges"):
        return ""
    if before == [{"type": "Digits", "individual_digits": True}]:
        return "smollm"
    return "" if before else "gpt-2"


def _tokens(tokenizer: dict[str, Any], size: int) -> tuple[list[str], list[int]]:
    tokens = [f"[unused {number}]" for number in range(size)]
    types: list[int] = [TokenType.UNUSED] * size
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number], types[number] = text, TokenType.NORMAL
    for added in tokenizer.get("added_tokens", ()):
        tokens[added["id"]] = added["content"]
        types[added["id"]] = TokenType.CONTROL if added.get("special") else TokenType.USER_DEFINED
    return tokens, [int(kind) for kind in types]


def _token_id(token: Any, tokens: list[str], default: int | list[int] | None) -> int | None:
    text = token.get("content") if isinstance(token, dict) else token
    if text in tokens:
        return tokens.index(text)
    return default[0] if isinstance(default, list) else default


def _prepends_token(processor: dict[str, Any] | None) -> bool:
    steps = processor.get("processors", [processor]) if processor else []
    return any("SpecialToken" in step["single"][0] for step in steps if step.get("single"))


def _template(directory: Path, settings: dict[str, Any]) -> str:
    if (path := directory / "chat_template.jinja").exists():
        return decode(path.read_bytes())
    template = settings.get("chat_template") or ""
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default", "")
    return str(template)
