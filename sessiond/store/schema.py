"""Brings a database to this release's schema, or refuses it untouched."""

from typing import TYPE_CHECKING

import sqlalchemy as sa

from sessiond.config.paths import shipped
from sessiond.core.errors import Conflict

if TYPE_CHECKING:
    from alembic.config import Config

LATEST = "0001"
"""The newest migration. Knowing it here spares most starts the import of Alembic."""


def prepare(connection: sa.Connection) -> None:
    if (current := version(connection)) != LATEST:
        _migrate(connection, current)
    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    connection.commit()


def version(connection: sa.Connection) -> str | None:
    """None for an empty database. One that this release cannot use is refused."""
    tables = sa.inspect(connection).get_table_names()
    current: str | None = None
    if "alembic_version" in tables:
        current = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    elif tables:
        raise Conflict("This is another program's database.", "Choose another SESSIOND_HOME.")
    if current not in (None, LATEST):
        from alembic.script import ScriptDirectory

        scripts = ScriptDirectory.from_config(_alembic(connection)).walk_revisions()
        if current not in {script.revision for script in scripts}:
            raise Conflict(
                f"A newer sessiond wrote this database (schema {current}); it was left untouched.",
                "Upgrade sessiond.",
            )
    return current


def _migrate(connection: sa.Connection, current: str | None) -> None:
    from alembic import command

    if current is None:
        connection.exec_driver_sql("PRAGMA auto_vacuum=FULL")
    connection.exec_driver_sql("BEGIN IMMEDIATE")  # The driver begins no transaction for DDL.
    command.upgrade(_alembic(connection), "head")
    connection.commit()


def _alembic(connection: sa.Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
    return config
