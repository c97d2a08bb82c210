"""Reads a checkpoint's tokenizer into the form that GGUF stores."""

from pathlib import Path
from typing import Any

from gguf import TokenType
from msgspec import Struct

from jumar.models.local.checkpoint import LlamaConfig, unsupported
from jumar.models.local.files import read_json
from jumar.util.encoding import decode
from jumar.util.errors import UsageError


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
    tokenizer = read_json(directory / "tokenizer.json")
    settings = read_json(directory / "tokenizer_config.json")
    try:
        pre_tokenizer = _pre_tokenizer(tokenizer)
        if not pre_tokenizer:
            raise unsupported(name, "its tokenizer is not a byte-level BPE of the GPT-2 or SmolLM kind")
        tokens, types = _tokens(tokenizer, config.vocab_size)
        merges = [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
        bos = _token_id(settings.get("bos_token"), tokens, config.bos_token_id)
        eos = _token_id(settings.get("eos_token"), tokens, config.eos_token_id)
        add_bos = bool(settings.get("add_bos_token")) or _prepends_token(tokenizer.get("post_processor"))
        return Vocabulary(
            pre_tokenizer, tokens, types, merges, bos, eos, add_bos, _template(directory, settings)
        )
    except (LookupError, TypeError, AttributeError) as error:
        raise UsageError(
            f"The tokenizer in {directory} is damaged or belongs to another model ({error!r}). "
            "Download it again."
        ) from None


def _pre_tokenizer(tokenizer: dict[str, Any]) -> str:
    """The pre-tokenizer's name, or "" if unknown: a wrong guess would quietly make the model worse."""
    model = tokenizer["model"]
    first = tokenizer.get("pre_tokenizer") or {}
    if model.get("type") != "BPE" or model.get("ignore_merges") or tokenizer.get("normalizer"):
        return ""
    *before, last = first.get("pretokenizers") or [first]
    if last.get("type") != "ByteLevel" or last.get("add_prefix_space") or not last.get("use_regex", True):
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
