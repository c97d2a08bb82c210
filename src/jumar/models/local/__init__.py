"""The embedded engine: llama.cpp, in a child process, on a model that is fetched and converted once."""

from collections.abc import Awaitable, Callable, Mapping
from importlib.util import find_spec
from pathlib import Path

from jumar.core.protocols.approval import Answer, Question
from jumar.core.protocols.model import Model
from jumar.core.types.progress import Emit
from jumar.util.errors import UsageError

_EXTRA = ("xllamacpp", "gguf", "huggingface_hub")


async def open_local(
    source: str,
    *,
    cache: Path,
    show: Emit,
    confirm: Callable[[Question], Awaitable[Answer]],
    environ: Mapping[str, str],
) -> Model:
    """Load what follows `local/`: `default`, `owner/name[:QUANT]`, a GGUF file or a folder."""
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise UsageError(
            f"The embedded engine is not installed (missing: {', '.join(missing)}). "
            'Run pip install ".[local]" in a clone of jumar, or choose another model with --model.'
        )
    from jumar.models.local.engine import Engine
    from jumar.models.local.model import LocalModel
    from jumar.models.local.sources import Sources

    weights = await Sources(cache.absolute(), show, confirm, environ).resolve(source.strip())
    return await LocalModel.open(weights.name, Engine(weights.path, environ), show)
