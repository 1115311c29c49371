"""Brings a database to this release's schema, or refuses it untouched."""

import sqlalchemy as sa

from sessiond.config.paths import shipped
from sessiond.core.errors import Conflict

LATEST = "0001"
"""The newest migration. Knowing it here spares most starts the import of Alembic."""


def prepare(connection: sa.Connection) -> None:
    tables = sa.inspect(connection).get_table_names()
    current = None
    if "alembic_version" in tables:
        current = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    elif tables:
        raise Conflict("This is another program's database.", "Choose another SESSIOND_HOME.")
    if current != LATEST:
        _migrate(connection, current)
    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    connection.commit()


def _migrate(connection: sa.Connection, current: str | None) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if current is None:
        connection.exec_driver_sql("PRAGMA auto_vacuum=FULL")
    elif current not in known:
        raise Conflict(
            f"A newer sessiond wrote this database (schema {current}); it was left untouched.",
            "Upgrade sessiond.",
        )
    connection.exec_driver_sql("BEGIN IMMEDIATE")  # The driver begins no transaction for DDL.
    command.upgrade(config, "head")
    connection.commit()
