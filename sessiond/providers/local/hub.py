"""Downloads a model's files from Hugging Face, once, and reports the progress."""

import io
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError
from tqdm import tqdm

from sessiond.core.errors import ProviderError

Progress = Callable[[str, int, int], None]

NAMES = "Write local/OWNER/MODEL, local/OWNER/MODEL/FILE.gguf or local//ABSOLUTE/PATH.gguf."


def downloader(repository: str, offline: bool, progress: Progress) -> Callable[[str], Path]:
    """Return a function that fetches one file of a repository, and gives its cached path."""

    class Reporter(tqdm):  # type: ignore[misc]
        """A progress bar that prints nothing, and calls `progress` a few times a second."""

        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False})
            self._reported_at = 0.0

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if time.monotonic() - self._reported_at > 0.2:
                self._reported_at = time.monotonic()
                progress("downloading", int(self.n), int(self.total or 0))

    def download(file: str) -> Path:
        try:
            found = huggingface_hub.hf_hub_download(
                repository, file, local_files_only=offline, tqdm_class=Reporter
            )
        except RemoteEntryNotFoundError:
            raise ProviderError(f"{repository} has no {file}.", NAMES) from None
        except Exception as error:
            if offline and isinstance(error, LocalEntryNotFoundError):
                raise ProviderError(
                    f"{repository} is not on this machine, and SESSIOND_OFFLINE forbids downloads.",
                    "Start the daemon once without it, or name a GGUF file or another provider.",
                ) from None
            from sessiond.providers import network

            endpoint = huggingface_hub.constants.ENDPOINT
            network.tls_for(endpoint, network.proxy_for(endpoint))  # It names a bad variable.
            raise network.explained(endpoint, error) or ProviderError(
                f"{repository} could not be downloaded ({type(error).__name__}).",
                f"Check the network and the name. {NAMES}",
            ) from None
        return Path(found)

    return download


def are_downloaded(repository: str, files: Iterable[str]) -> bool:
    download = downloader(repository, True, lambda *progress: None)
    try:
        return all(download(file).is_file() for file in files)
    except ProviderError:
        return False
