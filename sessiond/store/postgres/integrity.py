"""Holds a PostgreSQL database to the invariants. Its pages and indexes are the server's care."""

import sqlalchemy as sa

from sessiond.config.settings import DatabaseSettings
from sessiond.store import invariants, schema
from sessiond.store.postgres.admin_connection import visiting
from sessiond.store.sqlite.integrity import IntegrityReport

ADVICE = "Stop every daemon, and restore a backup with PostgreSQL's own tools."


async def examine(settings: DatabaseSettings, thorough: bool) -> IntegrityReport:
    """Report the database's schema version and, if `thorough`, any broken invariants.

    The schema is None if the database is empty.
    """

    def look(connection: sa.Connection) -> IntegrityReport:
        version, problems = schema.version(connection), []
        if thorough and version == schema.LATEST:
            connection.exec_driver_sql("SET LOCAL enable_seqscan = on")
            problems = list(invariants.violations(connection))
        return IntegrityReport("damaged" if problems else "ok", version, problems)

    async with visiting(settings) as visit:
        return await visit.look(look)
