"""PyInstaller's hooks for sessiond. It finds them through the entry point `pyinstaller40`."""

from pathlib import Path


def hook_folders() -> list[str]:
    return [str(Path(__file__).parent)]
