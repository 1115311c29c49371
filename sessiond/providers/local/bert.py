"""Runs a BERT encoder on NumPy, from the weights that its authors publish. Every call blocks."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float32]

_WORDS = "embeddings.word_embeddings.weight"
_EPSILON = 1e-12
_ONE_AT_A_TIME = threading.Lock()
"""The limit on threads is the whole process's, and must be put back as it was found."""


class Bert:
    """Gives each token's last hidden state. The vocabulary, most of the file, stays on disk."""

    def __init__(self, path: Path, layers: int, heads: int) -> None:
        file = safe_open(path, "numpy")
        names = set(file.keys()) - {_WORDS}
        self._weights: dict[str, Floats] = {name: file.get_tensor(name) for name in names}
        self._words = file.get_slice(_WORDS)
        self._layers, self._heads = layers, heads
        self._pools = ThreadpoolController()

    def __call__(self, ids: Sequence[int]) -> Floats:
        # On a busy machine, threads that wait for each other cost several times the work itself.
        with _ONE_AT_A_TIME, self._pools.limit(limits=1, user_api="blas"):
            return self._encode(ids)

    def _encode(self, ids: Sequence[int]) -> Floats:
        states = np.concatenate([self._words[each : each + 1] for each in ids])
        states += self._weights["embeddings.position_embeddings.weight"][: len(ids)]
        states += self._weights["embeddings.token_type_embeddings.weight"][0]
        states = self._normalized("embeddings", states)
        for layer in (f"encoder.layer.{number}" for number in range(self._layers)):
            attended = self._attention(f"{layer}.attention.self", states)
            states = self._added(f"{layer}.attention.output", attended, states)
            wide = _gelu(self._linear(f"{layer}.intermediate.dense", states))
            states = self._added(f"{layer}.output", wide, states)
        return states

    def _attention(self, name: str, states: Floats) -> Floats:
        query, key, value = (
            self._linear(f"{name}.{part}", states)
            .reshape(len(states), self._heads, -1)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / key.shape[-1] ** 0.5
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed: Floats = shares / shares.sum(axis=-1, keepdims=True) @ value
        return mixed.swapaxes(0, 1).reshape(states.shape)

    def _added(self, name: str, inputs: Floats, residual: Floats) -> Floats:
        return self._normalized(name, self._linear(f"{name}.dense", inputs) + residual)

    def _linear(self, name: str, inputs: Floats) -> Floats:
        return inputs @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalized(self, name: str, states: Floats) -> Floats:
        centred = states - states.mean(axis=-1, keepdims=True)
        scaled: Floats = centred / np.sqrt(states.var(axis=-1, keepdims=True) + _EPSILON)
        weights = self._weights
        return scaled * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]


def _gelu(x: Floats) -> Floats:
    """The usual approximation, since NumPy has no error function."""
    result: Floats = 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))
    return result
