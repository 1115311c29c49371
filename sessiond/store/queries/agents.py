"""The agents that apps have defined."""

from typing import Any

import sqlalchemy as sa

from sessiond.store.queries import cache_versions
from sessiond.store.tables import agents


def every(connection: sa.Connection) -> list[tuple[str, str, dict[str, Any]]]:
    return [(row.app, row.name, row.definition) for row in connection.execute(agents.select())]


def save(connection: sa.Connection, app: str, name: str, definition: dict[str, Any] | None) -> None:
    """Store an app's agent, or delete it if `definition` is None."""
    cache_versions.advance(connection, "agents")
    connection.execute(agents.delete().filter_by(app=app, name=name))
    if definition is not None:
        connection.execute(agents.insert(), {"app": app, "name": name, "definition": definition})
