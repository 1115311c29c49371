"""The `service install` and `service uninstall` commands."""

from pathlib import Path

import click

from sessiond.cli.render.output import emit, say
from sessiond.config.paths import Paths


@click.group()
def service() -> None:
    """Run the daemon at each login, on Linux, macOS or Windows."""


@service.command()
@click.option("--dry-run", is_flag=True, help="Print the files, and change nothing.")
def install(dry_run: bool) -> None:
    """Install the service for this user and start it. Run it again after moving sessiond."""
    from sessiond.operate.checks import checked_settings
    from sessiond.operate.service import manager

    paths = Paths.from_environment()
    chosen = manager(paths)
    if dry_run:
        for file, text in chosen.planned().items():
            say(f"{file}:")
            emit(text)
        return
    checked_settings(paths.config)
    _mention(chosen.install())
    for file in chosen.files:
        emit(str(file))
    say(f"Installed and started. It reads keys from {paths.keys}; `sessiond keys set` adds one.")


@service.command()
def uninstall() -> None:
    """Stop the service and remove it. Settings and data stay."""
    from sessiond.operate.service import manager

    chosen = manager(Paths.from_environment())
    if not chosen.installed():
        say("The service is not installed.")
        return
    _mention(chosen.uninstall())
    say("Stopped and removed. Settings and data were left as they are.")


def _mention(kept: list[Path]) -> None:
    for file in kept:
        say(f"Your own version is kept as {file}.")
