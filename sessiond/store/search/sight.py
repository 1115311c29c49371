"""Which threads a viewer may search or recall, in SQL. `core/scopes.py` has the rule.

The word index and the vectors are kept by identity, not by scope, so moving a thread rewrites
nothing. What they find is checked here.
"""

import sqlalchemy as sa

from sessiond.core.scopes import Viewer
from sessiond.store.prepared import Prepared
from sessiond.store.tables import SET_APART, loans, threads

_SET_APART = Prepared(
    sa.select(*threads.c["scope", "use_memory"])
    .where(threads.c.identity == sa.bindparam("identity"), sa.text(f"({SET_APART})"))
    .distinct()
)


def searchable(viewer: Viewer, table: sa.FromClause = threads) -> sa.ColumnElement[bool]:
    exists = (table.c.identity == viewer.identity) & ~table.c.deleted
    if viewer.scopes is None:
        return exists
    return exists & sa.func.coalesce(table.c.scope, "").in_([s or "" for s in viewer.scopes])


def recallable(viewer: Viewer, table: sa.FromClause = threads) -> sa.ColumnElement[bool]:
    return searchable(viewer, table) & table.c.use_memory


def sources(viewer: Viewer) -> sa.CompoundSelect[int]:
    """Select the pks of the threads that a viewer may recall, and of those they borrow from."""
    own = sa.select(threads.c.pk).where(recallable(viewer))
    return sa.union(own, sa.select(loans.c.source_pk).where(loans.c.thread_pk.in_(own)))


def is_partial(connection: sa.Connection, viewer: Viewer) -> bool:
    """Whether the identity may have indexed messages that the viewer must not recall."""
    if not viewer.sees(None):
        return True
    kinds = _SET_APART.fetch(connection, {"identity": viewer.identity})
    return not all(use_memory and viewer.sees(scope) for scope, use_memory in kinds)
