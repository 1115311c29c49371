"""The local embedders: a small English model, and a multilingual one. Every call blocks."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from sessiond.config.presets import LOCAL, LOCAL_MULTILINGUAL
from sessiond.providers.local.hub import downloader

Encoder = Callable[[Sequence[int]], NDArray[np.float32]]
"""Gives a vector for each token."""

_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 128
"""The length that both models were trained on."""


class Source(NamedTuple):
    """Where a model is on Hugging Face, and how its weights are run."""

    repository: str
    weights: str
    load: Callable[[Path], Encoder]

    @property
    def files(self) -> tuple[str, str]:
        return _TOKENIZER, self.weights


def _on_onnx_runtime(path: Path) -> Encoder:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])

    def encode(tokens: Sequence[int]) -> NDArray[np.float32]:
        ids = np.array([tokens], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        states: NDArray[np.float32] = session.run(None, inputs)[0][0]
        return states

    return encode


def _on_numpy(path: Path) -> Encoder:
    from sessiond.providers.local.bert import Bert

    return Bert(path, layers=12, heads=12)


SOURCES = {
    LOCAL: Source("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", _on_onnx_runtime),
    LOCAL_MULTILINGUAL: Source(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "model.safetensors",
        _on_numpy,
    ),
}


class MiniLM:
    """Embeds texts with a local model, on one CPU thread. Making one may download the model."""

    def __init__(self, offline: bool, name: str = LOCAL) -> None:
        source = SOURCES[name]
        download = downloader(source.repository, offline, lambda *progress: None)
        tokenizer = Tokenizer.from_file(str(download(_TOKENIZER)))
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._encode = source.load(download(source.weights))

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        # One at a time: quantization ranges span a batch, so a batch would change each vector.
        return np.stack([self._encode(self._tokenizer.encode(t).ids).mean(axis=0) for t in texts])
