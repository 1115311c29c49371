"""The Run key of the user's registry."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

assert sys.platform == "win32"

import winreg

import win32profile

from sessiond.platform.windows.security import own_token

RUN_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"


def add(name: str, command: str) -> None:
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, RUN_KEY) as key:
        winreg.SetValueEx(key, name, 0, winreg.REG_SZ, command)


def remove(name: str) -> None:
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, RUN_KEY) as key, suppress(FileNotFoundError):
        winreg.DeleteValue(key, name)


def try_out(command: str) -> str | None:
    """Run a command with the variables of a fresh login. Return its last words, if it fails."""
    environ = win32profile.CreateEnvironmentBlock(own_token(), False)
    done = subprocess.run(
        command, env=environ, cwd=Path.home(), input="", capture_output=True, errors="replace"
    )
    said = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}."
    return said if done.returncode else None
