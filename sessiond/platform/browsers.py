"""Where each operating system keeps Chromium, and whether its sandbox can start."""

import os
import shutil
import sys
from pathlib import Path

_COMMANDS = ("chromium", "chromium-browser", "google-chrome", "chrome", "microsoft-edge")
_ON_MACOS = ("Chromium", "Google Chrome", "Microsoft Edge")
_ON_WINDOWS = ("Google/Chrome/Application/chrome.exe", "Microsoft/Edge/Application/msedge.exe")
_WINDOWS_FOLDERS = ("PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA")
_INSTALL = {"darwin": "brew install --cask google-chrome", "win32": "winget install Google.Chrome"}


def find_chromium() -> str | None:
    """Find Chromium, Chrome or Edge: on the PATH, or else where its installer puts it."""
    folders = filter(None, map(os.environ.get, _WINDOWS_FOLDERS))
    places = [
        *_COMMANDS,
        *(f"/Applications/{name}.app/Contents/MacOS/{name}" for name in _ON_MACOS),
        *(str(Path(folder, file)) for folder in folders for file in _ON_WINDOWS),
    ]
    return next(filter(None, map(shutil.which, places)), None)


def install_command() -> str:
    return _INSTALL.get(sys.platform, "sudo apt install chromium")


def can_sandbox() -> bool:
    """Chromium refuses to start as root unless its sandbox is off."""
    return not (hasattr(os, "geteuid") and os.geteuid() == 0)
