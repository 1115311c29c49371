"""db backup, restore, check, vacuum and reindex."""

from pathlib import Path

import click

from sessiond.cli.common import json_option
from sessiond.cli.output import counted, emit, emit_json, say
from sessiond.config.paths import Paths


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
    from sessiond.store.backups import back_up

    made = back_up(Paths.from_environment(), path)
    if as_json:
        emit_json({"path": str(made), "bytes": made.stat().st_size})
    else:
        emit(str(made))


@db.command()
@click.argument("backup", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@json_option
def restore(backup: Path, as_json: bool) -> None:
    """Replace the database with BACKUP, keeping the old one. Stop the daemon first."""
    from sessiond.store import backups

    done = backups.restore(Paths.from_environment(), backup)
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
    from sessiond.store import files, integrity

    path = file or Paths.from_environment().database
    if file is None:
        with files.explained(f"read {path}"):
            files.require(path)
    report = integrity.examine(path, thorough=True)
    hint = integrity.ADVICE[report.state]
    if file and report.state == "damaged":
        hint = "It cannot be restored. Use another backup."
    elif file and hint:
        hint = "Only indexes seem harmed. After restoring it, run `sessiond db reindex`."
    if as_json:
        emit_json({"path": str(path.absolute()), **vars(report), "hint": hint})
    elif hint:
        emit("\n  ".join([f"{path} is damaged:", *report.problems]))
        say(hint)
    else:
        emit(f"{path} is sound.")
    raise SystemExit(int(report.state != "ok"))


@db.command()
@json_option
def vacuum(as_json: bool) -> None:
    """Pack the database into the least space. Stop the daemon first."""
    from sessiond.store import maintenance

    done = maintenance.vacuum(Paths.from_environment())
    if as_json:
        emit_json(done._asdict())
    else:
        emit(f"Vacuumed from {done.bytes_before:,} to {done.bytes_after:,} bytes.")


@db.command()
@json_option
def reindex(as_json: bool) -> None:
    """Rebuild every index from the stored rows. Stop the daemon first."""
    from sessiond.store import maintenance

    done = maintenance.reindex(Paths.from_environment())
    memories = f"{done.memories:,} {'memory' if done.memories == 1 else 'memories'}"
    said = f"Indexed {counted(done.messages, 'message')} and {memories}."
    _report(as_json, said, done.set_aside, messages=done.messages, memories=done.memories)


def _report(as_json: bool, said: str, set_aside: Path | None, **fields: object) -> None:
    if as_json:
        emit_json({**fields, "set_aside": set_aside and str(set_aside)})
    else:
        emit(said + f" The old database is kept as {set_aside}." * bool(set_aside))
