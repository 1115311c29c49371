"""Turns texts into vectors, on a local model or a provider's /embeddings.

A vector is one signed byte per dimension. Only its direction matters.
"""

import importlib.util
import sys
from array import array
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from sessiond.config.extras import how_to_get, install_command
from sessiond.config.presets import LOCAL, LOCAL_EMBEDDERS, LOCAL_MULTILINGUAL
from sessiond.core import workers
from sessiond.core.errors import ConfigError, ProviderUnavailable
from sessiond.core.secrets import mask_secrets

if TYPE_CHECKING:
    from sessiond.providers.local.embedder import MiniLM

_MAX_CHARS = 1000

Remote = Callable[[str, Sequence[str]], Awaitable[list[list[float]]]]
"""Calls a provider's embedder, and accounts for the call."""


def is_installed(embedder: str) -> bool:
    needs = ["numpy"]
    if embedder in LOCAL_EMBEDDERS:
        needs += ["tokenizers", "huggingface_hub"]
        needs += ["onnxruntime"] if embedder == LOCAL else ["safetensors", "threadpoolctl"]
    return all(map(importlib.util.find_spec, needs))


def check_installed(embedder: str) -> None:
    if embedder == LOCAL and sys.version_info >= (3, 15) and not is_installed(LOCAL):
        raise ConfigError(
            "memory.embedder needs the `embeddings` extra and onnxruntime, which the extra "
            "leaves out on Python 3.15 and later.",
            f'Install both, or set the embedder to "{LOCAL_MULTILINGUAL}", which needs only the '
            f"extra: `{install_command('embeddings')}`.",
        )
    if not is_installed(embedder):
        raise ConfigError(
            "memory.embedder needs the `embeddings` extra.",
            f"{how_to_get('embeddings')}, or unset the embedder.",
        )


class Embedders:
    """Embeds texts with a local model or a provider's, as the embedder's name says."""

    def __init__(self, remote: Remote, offline: bool) -> None:
        self._remote = remote
        self._offline = offline
        self._local: dict[str, MiniLM] = {}

    async def load(self, embedder: str) -> None:
        """Do the slow imports and downloads, so that no query has to."""

        def load() -> None:
            importlib.import_module("numpy")
            if embedder in LOCAL_EMBEDDERS and embedder not in self._local:
                from sessiond.providers.local.embedder import MiniLM

                self._local[embedder] = MiniLM(self._offline, embedder)

        await workers.run(load)

    async def embed(self, embedder: str, texts: Sequence[str]) -> list[bytes]:
        """Return a packed vector for the start of each text. Secrets are masked for a provider."""
        if embedder not in LOCAL_EMBEDDERS:
            masked = [mask_secrets(text[: 2 * _MAX_CHARS])[:_MAX_CHARS] for text in texts]
            return list(map(_packed, await self._remote(embedder, masked)))
        if (model := self._local.get(embedder)) is None:
            raise ProviderUnavailable("The local embedder is not loaded yet.", "Try again soon.")

        def embed() -> list[bytes]:
            return list(map(_packed, model.embed([text[:_MAX_CHARS] for text in texts]).tolist()))

        return await workers.run(embed)


def _packed(vector: Sequence[float]) -> bytes:
    scale = 127 / (max(map(abs, vector)) or 1)
    return array("b", [round(value * scale) for value in vector]).tobytes()
