"""Finds the GGUF file for a model name, downloading and converting it the first time."""

from pathlib import Path

from sessiond.core.errors import ProviderError
from sessiond.platform import files
from sessiond.providers.local.convert import FILES, convert
from sessiond.providers.local.hub import NAMES, Progress, are_downloaded, downloader


def fetch_model(name: str, folder: Path, offline: bool, progress: Progress) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    pieces = name.split("/", 2)
    if _is_path(name) or len(pieces) < 2:
        raise ProviderError(f"There is no model file {path}.", NAMES)
    download = downloader("/".join(pieces[:2]), offline, progress)
    if len(pieces) == 3:
        return download(pieces[2])

    target = _converted(name, folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        files.lock(lock.fileno())
        if not target.exists():
            partial = target.with_suffix(".partial")
            convert({file: download(file) for file in FILES}, partial, progress)
            files.replace(partial, target)
    return target


def is_on_disk(name: str, folder: Path) -> bool:
    """Whether `fetch_model` would download nothing. Raises for a name that it would refuse."""
    pieces = name.split("/", 2)
    if _is_path(name) or len(pieces) < 2 or Path(name).is_file():
        return fetch_model(name, folder, True, lambda *progress: None).is_file()
    wanted = pieces[2:] or FILES
    return _converted(name, folder).is_file() or are_downloaded("/".join(pieces[:2]), wanted)


def _is_path(name: str) -> bool:
    return name.startswith(("~", ".")) or bool(Path(name).anchor)


def _converted(name: str, folder: Path) -> Path:
    return folder / f"{name.replace('/', '--')}.q8_0.gguf"
