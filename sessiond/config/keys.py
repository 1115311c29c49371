"""Reads providers' keys from the `env` file and the environment."""

import os
from pathlib import Path

from dotenv import dotenv_values

from sessiond.core.errors import ProviderError


class Keys:
    """The keys that the daemon can use. The file is read at start and on reload."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._kept: dict[str, str | None] = {}

    def load(self) -> None:
        """Read the file again. It blocks, so call it in a worker thread."""
        self._kept = dotenv_values(self.file, interpolate=False)

    def require(self, variable: str, provider: str) -> str:
        """Return the key in a variable, or raise an error that says how to set it."""
        key = (self._kept.get(variable) or os.environ.get(variable, "")).strip()
        if not (key and key.isascii() and key.isprintable()):
            raise ProviderError(
                f"Provider {provider!r} needs a key, and {variable} holds none.",
                f"Put {variable} in {self.file}, and run `sessiond config reload`.",
            )
        return key
