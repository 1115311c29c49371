"""Installs the daemon as the user's service, and removes it again."""

import hashlib
import os
import platform
import re
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from sessiond.client import bare
from sessiond.config.paths import Paths, private_folder
from sessiond.core.errors import Conflict, Unavailable
from sessiond.core.text import one_line
from sessiond.operate import service_files
from sessiond.operate.service_files import LABEL, SERVICE, SOCKET
from sessiond.platform import files, frozen, login
from sessiond.store.sqlite import file_lock

_STOP_PATIENCE_S = 35.0
_SEAL = re.compile(r"(?s)(.*\n)\S+ Written by `sessiond service install` \((\w+)\)[^\n]*\n")
_BY_HAND = "Without a service, run `sessiond serve`, or let `sessiond chat` start the daemon."


class Manager(ABC):
    """Installs and removes the service. Each subclass drives one service manager."""

    files: list[Path]
    comment: str

    def __init__(self, paths: Paths) -> None:
        self.paths = paths

    @abstractmethod
    def texts(self) -> list[str]:
        """Return the text of each of `files`."""

    @abstractmethod
    def reach(self) -> None:
        """Raise if the manager cannot be used."""

    @abstractmethod
    def start(self) -> None:
        """Start the service now, and at each login."""

    @abstractmethod
    def stop(self) -> None:
        """Stop the service now, and keep it from starting at later logins."""

    @abstractmethod
    def forget(self) -> None:
        """Make the manager forget the service, after its files have gone."""

    def runs(self, pid: int) -> bool:
        """Whether a process is the service's own, so that the manager must start its successor."""
        return False

    def start_again(self) -> None:
        """Start the service, after its daemon has stopped."""
        self.start()

    def planned(self) -> dict[Path, str]:
        return {
            file: text
            + self.comment.format(f"Written by `sessiond service install` ({_sum(text)})")
            for file, text in zip(self.files, self.texts(), strict=True)
        }

    def installed(self) -> list[Path]:
        return [file for file in self.files if os.path.lexists(file)]

    def install(self) -> list[Path]:
        """Install and start the service.

        Returns the files that it kept, because a person had written or edited them.
        """
        planned, was_installed = self.planned(), bool(self.installed())
        self.reach()
        if was_installed:
            self.stop()
        if holder := file_lock.owner(self.paths):
            now_off = " The service is now off." if was_installed else ""
            raise Conflict(
                f"`sessiond {holder}` is running outside the service.{now_off}",
                "Run `sessiond stop`, and install again.",
            )
        with _writing():
            private_folder(self.paths.data)
            kept = self._clear()
            for file, text in planned.items():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text, "utf-8")
                file.chmod(0o644)  # launchd refuses a file that others can write.
        self.start()
        return kept

    def uninstall(self) -> list[Path]:
        """Stop and remove the service. Returns the files that it kept, as `install` does."""
        self.reach()
        self.stop()
        with _writing():
            kept = self._clear()
        self.forget()
        return kept

    def _clear(self) -> list[Path]:
        kept = []
        for file in self.installed():
            sealed = _SEAL.fullmatch(file.read_text("utf-8", "replace")) if file.exists() else None
            if sealed and _sum(sealed[1]) == sealed[2]:
                file.unlink()
            else:
                names = (Path(f"{file}.bak{number or ''}") for number in count())
                kept.append(file.rename(next(name for name in names if not os.path.lexists(name))))
        return kept


class Systemd(Manager):
    """Manages the service as a pair of systemd user units."""

    comment = "# {}\n"

    def __init__(self, paths: Paths) -> None:
        super().__init__(paths)
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.files = [settings / "systemd" / "user" / unit for unit in (SERVICE, SOCKET)]

    def texts(self) -> list[str]:
        units = service_files.systemd_units(self.paths)
        return [units[file.name] for file in self.files]

    def reach(self) -> None:
        self._systemctl(f"Run this in a login session of your own. {_BY_HAND}", "daemon-reload")

    def start(self) -> None:
        self.reach()
        hint = "The units stay installed. See `journalctl --user -u sessiond`."
        self._systemctl(hint, "enable", "--now", SOCKET, SERVICE)

    def stop(self) -> None:
        units = [file.name for file in reversed(self.installed())]
        self._systemctl("See `systemctl --user status sessiond`.", "disable", "--now", *units)

    def forget(self) -> None:
        self.reach()

    def runs(self, pid: int) -> bool:
        return f"MainPID={pid}" in _lines(["systemctl", "--user", "show", "-p", "MainPID", SERVICE])

    def start_again(self) -> None:
        self._systemctl("See `journalctl --user -u sessiond`.", "start", SERVICE)

    def _systemctl(self, hint: str, *arguments: str) -> None:
        _run(["systemctl", "--user", *arguments], hint)


class Launchd(Manager):
    """Manages the service as a launchd agent, on macOS."""

    comment = "<!-- {} -->\n"

    def __init__(self, paths: Paths) -> None:
        super().__init__(paths)
        self.files = [Path.home() / "Library" / "LaunchAgents" / f"{LABEL}.plist"]
        self._domain = f"gui/{files.user_id()}"

    def texts(self) -> list[str]:
        return [service_files.launchd_plist(self.paths)]

    def reach(self) -> None:
        _run(["launchctl", "print", self._domain], f"Log in at the Mac's screen. {_BY_HAND}")

    def start(self) -> None:
        hint = f"The plist stays installed. See {self.paths.log}."
        _run(["launchctl", "bootstrap", self._domain, str(self.files[0])], hint)

    def runs(self, pid: int) -> bool:
        return f"pid = {pid}" in _lines(["launchctl", "print", f"{self._domain}/{LABEL}"])

    def start_again(self) -> None:
        _run(["launchctl", "kickstart", f"{self._domain}/{LABEL}"], f"See {self.paths.log}.")

    def stop(self) -> None:
        job = f"{self._domain}/{LABEL}"
        if _run(["launchctl", "print", job], None):
            _run(["launchctl", "bootout", job], None)  # It may return before the daemon has ended.
            deadline = time.monotonic() + _STOP_PATIENCE_S
            while _run(["launchctl", "print", job], None):
                if time.monotonic() > deadline:
                    raise Unavailable("The service did not stop.", f"See `launchctl print {job}`.")
                time.sleep(0.2)

    def forget(self) -> None:
        """Do nothing: launchd forgot the job when it was stopped."""


class LoginCommand(Manager):
    """Manages the service as a command that Windows runs at each login."""

    comment = "# {}\n"

    def __init__(self, paths: Paths) -> None:
        super().__init__(paths)
        folder = files.usual_folders(os.environ)[0]
        self._either = script, variables = folder / "login.pyw", folder / "login.toml"
        self.files = [variables if frozen.is_bundle() else script]

    def installed(self) -> list[Path]:
        """Find Python's file and the bundle's, so that each can replace or remove the other's."""
        return [file for file in self._either if os.path.lexists(file)]

    def texts(self) -> list[str]:
        service_files.login_command(self.files[0])  # It raises before anything has been changed.
        return [service_files.login_text(self.paths)]

    def reach(self) -> None:
        """Do nothing: the list of commands is in the user's own registry."""

    def start(self) -> None:
        command = service_files.login_command(self.files[0])
        with _writing():
            login.add(LABEL, command)
        if said := login.try_out(command):
            raise Unavailable(
                f"`{command}` failed: {said}", f"It stays installed. See {self.paths.log}."
            )

    def stop(self) -> None:
        """Stop whichever daemon has the socket, since Windows keeps no track of what it started."""
        with _writing():
            login.remove(LABEL)
        with suppress(Unavailable):
            bare.call(self.paths.socket, "daemon/stop", {}, _STOP_PATIENCE_S)
            deadline = time.monotonic() + _STOP_PATIENCE_S
            while file_lock.owner(self.paths) == file_lock.DAEMON:
                if time.monotonic() > deadline:
                    raise Conflict("The daemon has not stopped yet.", f"See {self.paths.log}.")
                time.sleep(0.05)

    def forget(self) -> None:
        """Do nothing: the command left the list when it was stopped."""


def manager(paths: Paths) -> Manager:
    if platform.system() == "Windows":
        return LoginCommand(paths)
    return Launchd(paths) if platform.system() == "Darwin" else Systemd(paths)


def _run(command: list[str], hint: str | None) -> bool:
    """Run a command, and return whether it succeeded. With a `hint`, a failure is an error."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise Unavailable(f"Cannot run {command[0]}: {error.strerror}.", _BY_HAND) from None
    if done.returncode and hint:
        said = one_line(done.stderr).rstrip(".") or f"exit status {done.returncode}"
        raise Unavailable(f"`{' '.join(command)}` failed: {said}.", hint)
    return done.returncode == 0


def _lines(command: list[str]) -> list[str]:
    """Return the lines that a command prints, or none if it cannot be run."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return []
    return [line.strip() for line in done.stdout.decode(errors="replace").splitlines()]


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"Cannot write {error.filename or 'the registry'}: {error.strerror}.",
            "Mend that, and run this again.",
        ) from None


def _sum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
