"""The local embedder: all-MiniLM-L6-v2, 8-bit, on ONNX Runtime. Every call blocks."""

from collections.abc import Sequence

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from sessiond.providers.local.hub import downloader

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = _TOKENIZER, _MODEL = ("tokenizer.json", "onnx/model_quantized.onnx")
_MAX_TOKENS = 128
"""The length that the model was trained on."""


class MiniLM:
    """Embeds texts with all-MiniLM-L6-v2 on one CPU thread. Making one may download the model."""

    def __init__(self, offline: bool) -> None:
        download = downloader(REPOSITORY, offline, lambda *progress: None)
        tokenizer = Tokenizer.from_file(str(download(_TOKENIZER)))
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        model = str(download(_MODEL))
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        # One at a time: quantization ranges span a batch, so a batch would change each vector.
        return np.stack([self._embed(text) for text in texts])

    def _embed(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        mean: NDArray[np.float32] = self._session.run(None, inputs)[0][0].mean(axis=0)
        return mean
