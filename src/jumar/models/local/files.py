"""A model's files: which ones in a directory or repository make it up, and whether they fit on disk."""

import json
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from jumar.util.encoding import decode
from jumar.util.errors import UsageError

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
METADATA_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", INDEX)
CONVERSIONS = {"Q4_0": 0.32, "Q8_0": 0.54}
"""The quantisations that a checkpoint converts to, each with its usual share of the checkpoint's size."""

_MIN_Q4_BYTES = 5_000_000_000  # at Q4_0, SmolLM2-1.7B (3.4 GB) loses much, and SmolLM3-3B (6.2 GB) little
_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
_QUANT = re.compile(r"(?:^|[-._/])((?:UD-)?[IT]?Q\d\w*|B?F16|F32|FP16|MXFP4)(?=[-./])", re.IGNORECASE)
_PREFERRED = ("Q4_K_M", "Q5_K_M", "Q4_K_S", "Q4_0", "Q6_K", "Q8_0")


def gguf_models(names: Collection[str]) -> list[str]:
    """The first file of each GGUF model. Image projectors are not models."""
    models = (name for name in names if name.lower().endswith(".gguf") and "mmproj" not in name.lower())
    return sorted(name for name in models if parts(name)[0] == name)


def parts(name: str) -> list[str]:
    """All files of a GGUF model, which may be split."""
    match = _PART.search(name)
    if not match or not int(match[2]):
        return [name]
    return [f"{name[: match.start()]}-{n:05}-of-{match[2]}.gguf" for n in range(1, int(match[2]) + 1)]


def quant_of(name: str) -> str:
    found = _QUANT.findall(name)
    return str(found[-1]).upper() if found else ""


def choose_gguf(models: list[str], quant: str) -> str | None:
    """The model with that quantisation; with none named, the only model or a common quantisation."""
    if not quant and len(models) == 1:
        return models[0]
    for wanted in [quant.upper()] if quant else _PREFERRED:
        for name in models:
            if wanted in (quant_of(name), name.upper()):
                return name
    return None


def default_conversion(checkpoint_bytes: int) -> str:
    return "Q4_0" if checkpoint_bytes >= _MIN_Q4_BYTES else "Q8_0"


def can_convert(quant: str) -> bool:
    return not quant or quant.upper() in CONVERSIONS


def shards(directory: Path) -> list[str]:
    """The weight files of a safetensors checkpoint, whether they are there or not."""
    index = directory / INDEX
    if (directory / WEIGHTS).exists() or not index.exists():
        return [WEIGHTS]
    weight_map = read_json(index).get("weight_map")
    names = sorted({str(name) for name in weight_map.values()}) if isinstance(weight_map, dict) else []
    if not names or any(Path(name).name != name for name in names):
        raise UsageError(f"{index} must list weight files in its own directory. Download it again.")
    return names


def read_json(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(decode(path.read_bytes()))
    except FileNotFoundError:
        raise UsageError(f"{path} is missing. Download the whole checkpoint, or use a GGUF file.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON ({error}). Download it again.") from None
    if not isinstance(data, dict):
        raise UsageError(f"{path} must contain a JSON object. Download it again.")
    return data


def format_size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(1, round(size / 1e6))} MB"


def require_space(directory: Path, size: int, purpose: str) -> None:
    free = shutil.disk_usage(nearest_existing(directory)).free
    if free < size:
        raise UsageError(
            f"{purpose} needs {format_size(size)} in {directory}, which has {format_size(free)} free. "
            "Free some space, or move the downloads with HF_HOME and the conversions with JUMAR_HOME."
        )


def nearest_existing(path: Path) -> Path:
    return next(directory for directory in (path, *path.absolute().parents) if directory.exists())
