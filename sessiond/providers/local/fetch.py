"""Finds the GGUF file for a model name, downloading and converting it the first time."""

import fcntl
import io
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError
from tqdm import tqdm

from sessiond.core.errors import ProviderError
from sessiond.providers.local.convert import FILES, Progress, convert

_NAMES = "Write local/OWNER/MODEL, local/OWNER/MODEL/FILE.gguf or local//ABSOLUTE/PATH.gguf."


def fetch_model(name: str, folder: Path, offline: bool, progress: Progress) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    pieces = name.split("/", 2)
    if name.startswith(("/", "~", ".")) or len(pieces) < 2:
        raise ProviderError(f"There is no model file {path}.", _NAMES)
    download = _downloader("/".join(pieces[:2]), offline, progress)
    if len(pieces) == 3:
        return download(pieces[2])

    target = folder / f"{'--'.join(pieces)}.q8_0.gguf"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            partial = target.with_suffix(".partial")
            convert({file: download(file) for file in FILES}, partial, progress)
            partial.replace(target)
    return target


def _downloader(repository: str, offline: bool, progress: Progress) -> Callable[[str], Path]:
    class Reporter(tqdm):  # type: ignore[misc]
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
            raise ProviderError(f"{repository} has no {file}.", _NAMES) from None
        except Exception as error:
            if offline and isinstance(error, LocalEntryNotFoundError):
                raise ProviderError(
                    f"{repository} is not on this machine, and SESSIOND_OFFLINE forbids downloads.",
                    "Start the daemon once without it, or name a GGUF file or another provider.",
                ) from None
            raise ProviderError(
                f"{repository} could not be downloaded ({type(error).__name__}).",
                f"Check the network and the name. {_NAMES}",
            ) from None
        return Path(found)

    return download
