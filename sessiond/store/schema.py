"""Brings a database to this release's schema, or refuses it untouched."""

from typing import TYPE_CHECKING

import sqlalchemy as sa

from sessiond.config.paths import shipped
from sessiond.core.errors import Conflict

if TYPE_CHECKING:
    from alembic.config import Config

LATEST = "0004"
"""The newest migration. Knowing it here spares most starts the import of Alembic."""
_MIGRATING = int.from_bytes(b"sessiond")


def prepare(connection: sa.Connection) -> None:
    """Give an empty SQLite database the schema, and turn on WAL mode.

    An older one is refused: it is for sqlite/upgrade.py, which backs it up first.
    """
    if (current := version(connection)) is None:
        connection.exec_driver_sql("PRAGMA auto_vacuum=FULL")
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # The driver begins no transaction for DDL.
        migrate(connection)
        connection.commit()
    elif current != LATEST:
        raise Conflict(
            f"It has an older schema ({current}).", "Start the daemon once, which upgrades it."
        )
    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    connection.commit()


def prepare_shared(connection: sa.Connection) -> None:
    """Create or migrate the schema on PostgreSQL, within the caller's transaction.

    Of daemons that start together, the first does the work.
    """
    run = connection.exec_driver_sql
    run(f"SELECT pg_advisory_xact_lock({_MIGRATING})")
    if (current := version(connection)) == LATEST:
        return
    if current and run("SELECT count(*) FROM daemons WHERE expires_at > now()").scalar():
        raise Conflict(
            f"It has an older schema ({current}), and daemons of that release are using it.",
            "Stop them all, back it up with pg_dump, and start this one again.",
        )
    migrate(connection)


def version(connection: sa.Connection) -> str | None:
    """Return the schema's revision, or None for an empty database.

    A database that this release cannot use is refused.
    """
    tables = sa.inspect(connection).get_table_names()
    current: str | None = None
    if "alembic_version" in tables:
        current = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    elif tables:
        raise Conflict(
            "This is another program's database.",
            "Choose another SESSIOND_HOME, or an empty database.",
        )
    if current not in (None, LATEST):
        from alembic.script import ScriptDirectory

        scripts = ScriptDirectory.from_config(_alembic(connection)).walk_revisions()
        if current not in {script.revision for script in scripts}:
            raise Conflict(
                f"A newer sessiond wrote this database (schema {current}); it was left untouched.",
                "Upgrade sessiond.",
            )
    return current


def migrate(connection: sa.Connection) -> None:
    """Run the migrations up to the newest, within the caller's transaction."""
    from alembic import command

    if version(connection) == "0001":
        from sessiond.store.search.upgrade import index_kept

        with index_kept(connection):
            command.upgrade(_alembic(connection), "0002")
    command.upgrade(_alembic(connection), "head")


def _alembic(connection: sa.Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
    return config
