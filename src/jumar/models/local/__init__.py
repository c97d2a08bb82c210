"""The embedded engine: llama.cpp, in a child process, on a model that is fetched and converted once."""

from collections.abc import Awaitable, Callable, Mapping
from importlib.util import find_spec
from pathlib import Path

from jumar.core.protocols.approval import Answer, Question
from jumar.core.protocols.model import Model
from jumar.core.types.progress import Emit
from jumar.util.errors import Flag, UsageError

_EXTRA = ("xllamacpp", "gguf", "huggingface_hub")


async def open_local(
    source: str,
    *,
    cache: Path,
    emit: Emit,
    confirm: Callable[[Question], Awaitable[Answer]],
    environ: Mapping[str, str],
) -> Model:
    """Load what follows `local/`: `default`, `owner/name[:QUANT]`, a GGUF file or a directory."""
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise UsageError(
            f"The embedded engine is not installed (missing: {', '.join(missing)}). "
            'Run pip install ".[local]" in a clone of jumar, or choose another model with ',
            Flag("--model"),
            ".",
        )
    # Imported here because worker processes load this package too, and need none of these.
    from jumar.models.local.engine import LocalEngine
    from jumar.models.local.model import LocalModel
    from jumar.models.local.sources import WeightsResolver

    weights = await WeightsResolver(cache.absolute(), emit, confirm, environ).resolve(source.strip())
    return await LocalModel.open(weights.name, LocalEngine(weights.path, environ), emit)
