"""Where sessiond keeps its files, and finds those that it ships."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sessiond.platform import files

_SOCKET = "sessiond.sock"


@dataclass(frozen=True)
class Paths:
    """The locations of one installation's config file, data, cache and socket."""

    config: Path
    data: Path
    cache: Path
    socket: Path

    @classmethod
    def from_environment(cls, environ: Mapping[str, str] = os.environ) -> "Paths":
        if chosen := environ.get("SESSIOND_HOME"):
            config = data = runtime = Path(chosen).expanduser().absolute()
            cache = data / "cache"
        else:
            config, data, cache, runtime = files.usual_folders(environ)
        socket = Path(environ.get("SESSIOND_SOCKET") or runtime / _SOCKET)
        return cls(config / "config.toml", data, cache, socket.expanduser().absolute())

    @property
    def database(self) -> Path:
        return self.data / "sessiond.db"

    @property
    def socket_in_data(self) -> Path:
        """Where the socket is when the login session has no folder for it."""
        return self.data / _SOCKET

    @property
    def backups(self) -> Path:
        return self.data / "backups"

    @property
    def keys(self) -> Path:
        """The file of keys, as NAME=value lines."""
        return self.config.with_name("env")

    @property
    def models(self) -> Path:
        return self.cache / "models"

    @property
    def model_lists(self) -> Path:
        """The folder of what each server has said of its models."""
        return self.cache / "model-lists"

    @property
    def vocabulary(self) -> Path:
        return Path(os.environ.get("TIKTOKEN_CACHE_DIR") or self.cache / "tiktoken")

    @property
    def log(self) -> Path:
        """The log file, written only by a daemon that a command started in the background."""
        return self.data / "sessiond.log"


def private_folder(folder: Path) -> Path:
    """Make a folder that only this user can enter. A shared one, such as /tmp, is left alone."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if files.is_own(folder) and not files.is_shared_folder(folder):
        files.make_folder_private(folder)
    return folder


def shipped(name: str) -> Path:
    """A top-level folder of the project, in a wheel or in a checkout."""
    package = Path(__file__).parent.parent
    in_wheel = package / "_data" / name
    return in_wheel if in_wheel.is_dir() else package.parent / name
