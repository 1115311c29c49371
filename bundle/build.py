"""Builds dist/sessiond with PyInstaller, in a virtual environment that holds only what it needs."""

import argparse
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOT_FOR_USERS = {"dev", "fuzz"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv-bundle")
    parser.add_argument("--extras", default="http,mcp", help="with commas between them")
    parser.add_argument("plugins", nargs="*", help="packages to include, as pip names them")
    given = parser.parse_args()
    folder = given.venv.absolute()
    python = prepare(folder, checked_extras(given.extras), given.plugins)
    places = ("--distpath", ROOT / "dist", "--workpath", folder / "work")
    options = ("--noconfirm", "--clean", "--log-level", "WARN")
    run(python, "-P", "-m", "PyInstaller", *options, *places, ROOT / "bundle/sessiond.spec")
    if sys.platform == "linux":
        strip(ROOT / "dist/sessiond/_internal")


def checked_extras(text: str) -> list[str]:
    """pip only warns of an extra that does not exist."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    known = project["optional-dependencies"].keys() - NOT_FOR_USERS
    extras = set(text.replace(",", " ").split())
    if unknown := sorted(extras - known):
        sys.exit(f"There is no extra {unknown[0]!r}. Choose from {', '.join(sorted(known))}.")
    return sorted(extras)


def prepare(folder: Path, extras: list[str], plugins: list[str]) -> Path:
    """Install today's source, and return the environment's Python.

    PyInstaller takes whatever it can import, so other contents need a new environment.
    """
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    note, contents = folder / "contents", repr((sys.version, extras, plugins))
    if folder.exists() and not note.exists():
        sys.exit(f"{folder} is not a bundle's environment. Remove it, or name another.")
    if not note.exists() or note.read_text("utf-8") != contents:
        print(f"Installing into {folder} ...", file=sys.stderr)
        try:
            venv.create(folder, clear=True, with_pip=True)
        finally:
            note.write_text("", "utf-8")
    # pip installs a project in a folder again each time.
    project = f"{ROOT}[{','.join(extras)}]" if extras else ROOT
    pinned = ("--constraint", ROOT / "constraints.txt")
    run(python, "-P", "-m", "pip", "install", "--quiet", *pinned, project, "pyinstaller", *plugins)
    note.write_text(contents, "utf-8")
    return python


def strip(folder: Path) -> None:
    """Drop the libraries' symbols, which are over a third of the bundle.

    PyInstaller's own option would also strip those that a wheel carries in a `.libs` folder, and
    their users. They have been patched, and stripping can break them.
    """
    if not shutil.which("strip"):
        sys.exit("There is no `strip`. Install binutils, and build again.")
    for file in folder.rglob("*.so*"):
        if file.is_file() and not file.is_symlink() and file.parent.suffix != ".libs":
            data = file.read_bytes()
            if data.startswith(b"\x7fELF") and b".libs" not in data:
                run("strip", "--strip-unneeded", file)


def run(*command: str | Path) -> None:
    environ = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if status := subprocess.call(command, env=environ, stdin=subprocess.DEVNULL):
        sys.exit(status)


if __name__ == "__main__":
    main()
