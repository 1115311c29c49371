"""db backup, restore, check, vacuum, reindex and copy."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sessiond.cli.options import json_option
from sessiond.cli.render.output import counted, emit, emit_json, say
from sessiond.config import database_url
from sessiond.config.paths import Paths
from sessiond.core.errors import ConfigError, Conflict, InvalidParams

if TYPE_CHECKING:
    from sessiond.config.settings import DatabaseSettings


@click.group()
def db() -> None:
    """Back up, check and mend the database."""


@db.command()
@click.argument("path", required=False, type=click.Path(path_type=Path))
@json_option
def backup(path: Path | None, as_json: bool) -> None:
    """Write a backup, and print its path. The daemon may be running.

    PATH is a new file or a folder. The default is `backups` in the data folder.
    """
    from sessiond.store.sqlite.backups import back_up

    made = back_up(_of_sqlite("Use pg_dump."), path)
    if as_json:
        emit_json({"path": str(made), "bytes": made.stat().st_size})
    else:
        emit(str(made))


@db.command()
@click.argument("backup", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@json_option
def restore(backup: Path, as_json: bool) -> None:
    """Replace the database with BACKUP, keeping the old one. Stop the daemon first."""
    from sessiond.store.sqlite import backups

    done = backups.restore(_of_sqlite("Stop every daemon, and use pg_restore."), backup)
    _report(as_json, f"Restored {backup}.", done.set_aside, needs_reindex=done.needs_reindex)
    if done.needs_reindex:
        say("Its indexes are damaged. Run `sessiond db reindex` before you start the daemon.")


@db.command()
@click.argument(
    "file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@json_option
def check(file: Path | None, as_json: bool) -> None:
    """Look for damage in the database, or in a backup FILE. The daemon may be running."""
    from sessiond.store.sqlite import files, integrity

    if not file and (server := _server()):
        import anyio

        from sessiond.store.postgres.integrity import ADVICE, examine

        name = place = database_url.printable(server.url or "")
        report = anyio.run(examine, server, True)
        hint = ADVICE if report.problems else None
    else:
        path = file or Paths.from_environment().database
        name, place = str(path), str(path.absolute())
        with files.explained(f"read {path}"):
            if not file:
                files.require(path)
        report = integrity.examine(path, thorough=True)
        hint = integrity.ADVICE[report.state]
    if file and report.state == "damaged":
        hint = "It cannot be restored. Use another backup."
    elif file and hint:
        hint = "Only indexes seem harmed. After restoring it, run `sessiond db reindex`."
    if as_json:
        emit_json({"path": place, **vars(report), "hint": hint})
    elif hint:
        emit("\n  ".join([f"{name} is damaged:", *report.problems]))
        say(hint)
    else:
        emit(f"{name} is sound.")
    raise SystemExit(int(report.state != "ok"))


@db.command()
@json_option
def vacuum(as_json: bool) -> None:
    """Pack the database into the least space. Stop the daemon first."""
    from sessiond.store.sqlite import maintenance

    done = maintenance.vacuum(_of_sqlite("Use vacuumdb."))
    if as_json:
        emit_json(done._asdict())
    else:
        emit(f"Vacuumed from {done.bytes_before:,} to {done.bytes_after:,} bytes.")


@db.command()
@json_option
def reindex(as_json: bool) -> None:
    """Rebuild every index from the stored rows. Stop the daemon first."""
    from sessiond.store.sqlite import maintenance

    done = maintenance.reindex(_of_sqlite("Use reindexdb."))
    memories = counted(done.memories, "memory", "memories")
    said = f"Indexed {counted(done.messages, 'message')} and {memories}."
    _report(as_json, said, done.set_aside, messages=done.messages, memories=done.memories)


@db.command()
@click.argument("url", required=False)
@json_option
def copy(url: str | None, as_json: bool) -> None:
    """Copy the SQLite database into an empty PostgreSQL one, and verify it. Stop the daemon first.

    URL defaults to the setting database.url, which keeps a password off the command line.
    """
    import anyio

    from sessiond.config.settings import DatabaseSettings
    from sessiond.store.postgres import copy_from_sqlite

    target = DatabaseSettings(url=url) if url else _server(strict=True)
    if not (target and target.url and database_url.is_valid(target.url)):
        said = "That is not a PostgreSQL URL." if url else "Give a URL, or set database.url."
        raise InvalidParams(said, database_url.HINT)
    paths, name = Paths.from_environment(), database_url.printable(target.url)
    rows = anyio.run(copy_from_sqlite.copy, paths, target)
    if as_json:
        emit_json({"source": str(paths.database), "target": name, "rows": rows})
        return
    emit(
        f"Copied {counted(rows['threads'], 'thread')} and {counted(rows['messages'], 'message')} "
        f"to {name}, and verified all {counted(sum(rows.values()), 'row')}."
    )
    advice = " Set database.url to use the copy." if url else ""
    say(f"{paths.database} is unchanged.{advice}")


def _server(strict: bool = False) -> "DatabaseSettings | None":
    """Return the PostgreSQL settings, or None if the database is SQLite.

    Unless `strict`, a broken config must not keep anyone from saving a SQLite database.
    """
    from sessiond.config.load import load_settings

    paths = Paths.from_environment()
    try:
        settings = load_settings(paths.config).database
    except ConfigError as error:
        if strict or not paths.database.exists():
            raise
        say(f"{error.message} Going on with {paths.database}.")
        return None
    return settings if settings.url else None


def _of_sqlite(instead: str) -> Paths:
    if server := _server():
        name = database_url.printable(server.url or "")
        raise Conflict(f"This command is for SQLite, and the database is {name}.", instead)
    return Paths.from_environment()


def _report(as_json: bool, said: str, set_aside: Path | None, **fields: object) -> None:
    if as_json:
        emit_json({**fields, "set_aside": set_aside and str(set_aside)})
    else:
        emit(f"{said} The old database is kept as {set_aside}." if set_aside else said)
