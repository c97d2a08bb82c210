"""Sentence vectors from a small multilingual BERT. NumPy runs it, so the extra needs no PyTorch."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

Array = NDArray[np.float32]

_LAYERS, _HEADS, _MAX_TOKENS, _BATCH = 12, 12, 128, 32
_START, _END, _UNKNOWN = 0, 2, 3
_VOCABULARY = (250_037, 384)


class SentenceEncoder:
    """Turns texts into embedding vectors."""

    def __init__(self, weights: Path, pieces: Path) -> None:
        self._pieces = SentencePieceProcessor(model_file=str(pieces))
        # Mapped, since most of the file is word vectors of which a text needs a few.
        data = np.asarray(np.memmap(weights, np.uint8, "r"))
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        self._weights: dict[str, Array] = {}
        for name, tensor in json.loads(data[8:start].tobytes()).items():
            if tensor.get("dtype") == "F32":
                begin, end = tensor["data_offsets"]
                values = data[start + begin : start + end].view(np.float32)
                self._weights[name] = values.reshape(tensor["shape"])
        if self._weights["embeddings.word_embeddings.weight"].shape != _VOCABULARY:
            raise ValueError("These are the weights of another model.")

    def encode(self, texts: Sequence[str]) -> Array:
        """Return a unit vector for each text."""
        tokens = [self.tokens(text) for text in texts]
        vectors = np.empty((len(texts), _VOCABULARY[1]), np.float32)
        # Texts of one length go together, so that none needs padding.
        for length in set(map(len, tokens)):
            rows = [row for row, ids in enumerate(tokens) if len(ids) == length]
            for at in range(0, len(rows), _BATCH):
                batch = rows[at : at + _BATCH]
                vectors[batch] = self._states([tokens[row] for row in batch]).mean(axis=1)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def tokens(self, text: str) -> list[int]:
        # The model numbers the pieces one higher than SentencePiece does.
        pieces = self._pieces.encode(text)[: _MAX_TOKENS - 2]
        return [_START, *(piece + 1 if piece else _UNKNOWN for piece in pieces), _END]

    def _states(self, tokens: list[list[int]]) -> Array:
        kinds = ("word", "position", "token_type")
        words, positions, types = (self._weights[f"embeddings.{kind}_embeddings.weight"] for kind in kinds)
        states = self._normed(words[tokens] + positions[: len(tokens[0])] + types[0], "embeddings")
        for layer in (f"encoder.layer.{number}" for number in range(_LAYERS)):
            attended = self._linear(self._attention(states, layer), f"{layer}.attention.output.dense")
            states = self._normed(states + attended, f"{layer}.attention.output")
            wide = self._linear(states, f"{layer}.intermediate.dense")
            wide *= 0.5 + 0.5 * np.tanh(0.7978846 * (wide + 0.044715 * wide * wide * wide))  # GELU
            states = self._normed(states + self._linear(wide, f"{layer}.output.dense"), f"{layer}.output")
        return states

    def _attention(self, states: Array, layer: str) -> Array:
        by_head = (*states.shape[:2], _HEADS, -1)
        query, key, value = (
            self._linear(states, f"{layer}.attention.self.{name}").reshape(by_head).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) * query.shape[-1] ** -0.5
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed: Array = shares / shares.sum(axis=-1, keepdims=True) @ value
        return mixed.swapaxes(1, 2).reshape(states.shape)

    def _linear(self, states: Array, name: str) -> Array:
        rows = states.reshape(-1, states.shape[-1]) @ self._weights[f"{name}.weight"].T
        return (rows + self._weights[f"{name}.bias"]).reshape(*states.shape[:2], -1)

    def _normed(self, states: Array, name: str) -> Array:
        spread = np.sqrt(states.var(axis=-1, keepdims=True) + 1e-12)
        scaled: Array = (states - states.mean(axis=-1, keepdims=True)) / spread
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]
