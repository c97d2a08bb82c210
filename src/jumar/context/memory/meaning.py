"""Ranking by meaning as well as by words, once the user has turned it on. It needs the `embeddings` extra."""

import contextlib
import io
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from jumar.context.memory.store import Store
from jumar.core.types.memory import Fact
from jumar.core.types.progress import Emit, WarningMessage, Working
from jumar.util.errors import UsageError
from jumar.util.text import pluralize, replace_surrogates, shorten

if TYPE_CHECKING:
    from jumar.context.memory.encoder import Array, Encoder

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FILES = ("model.safetensors", "sentencepiece.bpe.model")

_EXTRA = ("huggingface_hub", "numpy", "sentencepiece")
_BATCH = 64
_WEIGHT_OF_WORDS = 0.3
_LEAST_SIMILARITY = 0.25


class Meaning:
    def __init__(self, store: Store, show: Emit) -> None:
        self._store, self._show = store, show
        self._link = store.folder / "embedding-model"

    @property
    def on(self) -> bool:
        return self._link.is_symlink()

    def turn_on(self, facts: Sequence[Fact], folder: Path | None = None) -> None:
        """Without a folder that holds the model, it is downloaded."""
        _require_extra()
        folder = (folder or self._download()).absolute()
        self._encoder = _load(folder)
        with self._store.editing():
            self._link.unlink(missing_ok=True)
            self._link.symlink_to(folder)
        self._vectors(facts, len(facts))

    def turn_off(self) -> None:
        self._link.unlink(missing_ok=True)

    def rank(self, query: str, facts: Sequence[Fact], by_words: Sequence[tuple[Fact, float]]) -> list[Fact]:
        """Those that are near in meaning or share words, best first."""
        vectors = self._vectors(facts, _BATCH)
        [asked] = self._encoder.encode([replace_surrogates(query[:2_000])])
        nearness = {fact: float(vectors[fact.id] @ asked) for fact in facts if fact.id in vectors}
        scores = {fact: near for fact, near in nearness.items() if near >= _LEAST_SIMILARITY}
        for fact, score in by_words:
            scores[fact] = nearness.get(fact, _LEAST_SIMILARITY) + _WEIGHT_OF_WORDS * score / by_words[0][1]
        return sorted(scores, key=lambda fact: -scores[fact])

    @cached_property
    def _encoder(self) -> "Encoder":
        _require_extra()
        return _load(self._link)

    def _vectors(self, facts: Sequence[Fact], most_new: int) -> dict[str, "Array"]:
        """By id. They are cached beside each scope's file."""
        vectors: dict[str, Array] = {}
        for scope in dict.fromkeys(fact.scope for fact in facts):
            file = self._store.file(scope).with_suffix(".vectors-1")
            own = [fact for fact in facts if fact.scope == scope]
            vectors |= _read(file)
            new = [fact for fact in own if fact.id not in vectors][:most_new]
            for at in range(0, len(new), _BATCH):
                self._show(Working("Embedding what is remembered", at, len(new)))
                batch = new[at : at + _BATCH]
                rows = self._encoder.encode([fact.text for fact in batch])
                vectors.update(zip((fact.id for fact in batch), rows, strict=True))
            if new:
                self._write(file, {fact.id: vectors[fact.id] for fact in own if fact.id in vectors})
        if behind := sum(fact.id not in vectors for fact in facts):
            self._show(
                WarningMessage(
                    f"Only words can find {pluralize(behind, 'fact')} until `jumar memory embed` runs."
                )
            )
        return vectors

    def _write(self, file: Path, vectors: dict[str, "Array"]) -> None:
        import numpy as np

        data = io.BytesIO()
        np.save(data, np.array([*vectors]))
        np.save(data, np.array([*vectors.values()], np.float16))
        with self._store.editing():
            self._store.write(file, data.getvalue())

    def _download(self) -> Path:
        import httpx2
        from huggingface_hub import hf_hub_download

        self._show(WarningMessage(f"Getting {MODEL} from the Hugging Face hub: 480 MB, once."))
        try:
            paths = [Path(hf_hub_download(MODEL, name)) for name in FILES]
        except (OSError, ValueError, httpx2.HTTPError) as error:
            raise UsageError(
                f"{MODEL} could not be fetched ({shorten(' '.join(str(error).split()), 200)}). "
                "Check the network, or name a folder that holds it."
            ) from None
        return paths[0].parent


def _require_extra() -> None:
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise UsageError(
            f"Embeddings are not installed (missing: {', '.join(missing)}). "
            'Run pip install ".[embeddings]" in a clone of jumar.'
        )


def _load(folder: Path) -> "Encoder":
    from jumar.context.memory.encoder import Encoder

    try:
        return Encoder(*(folder / name for name in FILES))
    except (OSError, ValueError, RuntimeError, KeyError, AttributeError):
        raise UsageError(
            f"{folder} does not hold {' and '.join(FILES)} of {MODEL}. `jumar memory embed` fetches them."
        ) from None


def _read(file: Path) -> dict[str, "Array"]:
    import numpy as np

    with contextlib.suppress(OSError, ValueError, EOFError), open(file, "rb") as stream:
        ids = np.load(stream).tolist()
        return dict(zip(ids, np.load(stream).astype(np.float32), strict=True))
    return {}
