"""config init, show, check and reload."""

import json
import os
from pathlib import Path

import click

from sessiond.cli.options import json_option
from sessiond.cli.render.output import emit, emit_json, emit_table, say
from sessiond.config.paths import Paths, private_folder, shipped
from sessiond.core.errors import ConfigError, Conflict, NotFound, Unavailable
from sessiond.core.suggestions import near_names

file_option = click.option(
    "--config",
    "file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read this file instead.",
)


@click.group()
def config() -> None:
    """Make, show, check and reload the settings."""


@config.command()
def init() -> None:
    """Write a config file that explains every setting and changes none, and print its path."""
    file = Paths.from_environment().config
    sample = (shipped("config") / "config.toml").read_bytes()
    if os.path.lexists(file):
        raise Conflict(f"{file} already exists.", "Edit it, or move it away first.")
    try:
        private_folder(file.parent)
        file.touch(mode=0o600, exist_ok=False)
        try:
            file.write_bytes(sample)
        except OSError:
            file.unlink()
            raise
    except OSError as error:
        raise ConfigError(
            f"Cannot write {file}: {error.strerror}.", "Check its folder and the free space."
        ) from None
    emit(str(file))


@config.command()
@click.argument("key", default="", required=False)
@file_option
@json_option
def show(key: str, file: Path | None, as_json: bool) -> None:
    """List the settings, or those under KEY, each with its source. Secrets are masked.

    These are what a daemon started from this shell would use.
    """
    from sessiond.config.sources import list_settings

    file = file or Paths.from_environment().config
    every = list_settings(file)
    found = [each for each in every if not key or f"{each.key}.".startswith(f"{key}.")]
    if not found:
        names = {name for each in every for name in (each.key, each.key.partition(".")[0])}
        meant = [each.key for each in every if each.key.endswith(f".{key}")]
        meant = meant or near_names(key, names)
        hint = f"Did you mean {meant[0]!r}?" if meant else "`sessiond config show` lists them all."
        raise NotFound(f"No setting is under {key!r}.", hint)
    if as_json:
        emit_json([each._asdict() for each in found])
        return
    say(f"The file is {file}{'' if file.exists() else ', which does not exist'}.")
    emit_table(
        ("key", "source", "value"),
        (
            (name, source, value if value is None else json.dumps(value, ensure_ascii=False))
            for name, value, source in found
        ),
    )


@config.command()
@file_option
def check(file: Path | None) -> None:
    """Fail if the daemon would refuse the settings. It contacts nothing."""
    from sessiond.operate.checks import checked_settings

    file = file or Paths.from_environment().config
    checked_settings(file)
    emit(f"{file} is valid." if file.exists() else f"There is no {file}, so the defaults apply.")


@config.command()
@json_option
def reload(as_json: bool) -> None:
    """Have the daemon read its config file again. A bad file changes nothing."""
    from sessiond.client.sync import Client

    try:
        with Client() as host:
            later = host.reload()
    except ConfigError as error:
        raise ConfigError(error.message, f"{error.hint} The old settings stay in force.") from None
    except Unavailable as error:
        raise Unavailable(error.message, "A daemon reads the file when it starts.") from None
    if as_json:
        emit_json({"needs_restart": later})
    elif later:
        emit(f"Reloaded. Restart the daemon to apply: {', '.join(later)}.")
    else:
        emit("Reloaded.")
