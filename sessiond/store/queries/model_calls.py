"""The record of every model call, and its sums."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

import sqlalchemy as sa

from sessiond.core.records import as_dict
from sessiond.core.usage import ModelCall, Usage
from sessiond.store.prepared import Prepared
from sessiond.store.tables import model_calls, threads, turns

Grouping = Literal["day", "model", "thread", "purpose", "total"]

DAY_MS = 86_400_000

_INSERT = Prepared(model_calls.insert())
_ADD_TO_SPENT = Prepared(
    threads.update()
    .where(threads.c.id == sa.bindparam("root"))
    .values(spent=threads.c.spent + sa.bindparam("cost"))
)
_USAGE = [field.name for field in fields(Usage)]


@dataclass(frozen=True, kw_only=True)
class UsageFilter:
    """Selects model calls by identity, thread, turn or time.

    A root thread or a root turn includes its sub-agents.
    """

    identity: str | None = None
    root_id: str | None = None
    root_turn_id: str | None = None
    thread_id: str | None = None
    turn_id: str | None = None
    under_turn: str | None = None
    """That turn's calls, and those of the sub-agents that work for it."""
    since: int | None = None
    until: int | None = None

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        found = [model_calls.c.finished_at >= given.pop("since")] if "since" in given else []
        found += [model_calls.c.finished_at < given.pop("until")] if "until" in given else []
        found += [_under(given.pop("under_turn"))] if "under_turn" in given else []
        return found + [model_calls.c[name] == value for name, value in given.items()]


def _under(turn_id: str) -> sa.ColumnElement[bool]:
    turn = sa.select(threads.c.id, turns.c.created_at).join_from(turns, threads)
    family = turn.where(turns.c.id == turn_id).cte(recursive=True)
    children = sa.select(threads.c.id, family.c.created_at).where(
        threads.c.parent_id == family.c.id
    )
    family = family.union_all(children)
    return sa.exists().where(
        family.c.id == model_calls.c.thread_id, family.c.created_at <= model_calls.c.finished_at
    )


def record(connection: sa.Connection, thread_calls: Sequence[ModelCall]) -> None:
    rows = map(as_dict, thread_calls)
    _INSERT.run(connection, *(as_dict(row.pop("usage")) | row for row in rows))
    for call in thread_calls:
        if call.root_id and call.usage.cost:
            _ADD_TO_SPENT.run(connection, {"root": call.root_id, "cost": call.usage.cost})


def spent(connection: sa.Connection, scope: UsageFilter) -> float:
    if scope.root_id and scope == UsageFilter(root_id=scope.root_id):  # It may have years of calls.
        return connection.scalar(sa.select(threads.c.spent).filter_by(id=scope.root_id)) or 0.0
    return (
        connection.scalar(sa.select(sa.func.sum(model_calls.c.cost)).where(*scope.conditions()))
        or 0.0
    )


def page(
    connection: sa.Connection, scope: UsageFilter, before_pk: int | None, limit: int | None
) -> list[tuple[int, ModelCall]]:
    """Return a page of model calls with their pks, the newest first."""
    query = model_calls.select().where(*scope.conditions(), model_calls.c.pk < (before_pk or 2**62))
    found = []
    for row in connection.execute(query.order_by(model_calls.c.pk.desc()).limit(limit)).mappings():
        values = dict(row)
        pk, usage = values.pop("pk"), Usage(*(values.pop(name) for name in _USAGE))
        found.append((pk, ModelCall(usage=usage, **values)))
    return found


def _net(saved: sa.Column[Any], spent: sa.Column[Any]) -> sa.ColumnElement[Any]:
    """Build the sum of what was saved, less what housekeeping took. It is null with no saving."""
    housekeeping = sa.case((model_calls.c.purpose.in_(("summary", "extraction")), spent))
    return sa.cast(sa.func.sum(saved) - sa.func.coalesce(sa.func.sum(housekeeping), 0), saved.type)


def totals(
    connection: sa.Connection, scope: UsageFilter, by: Grouping, utc_offset: int
) -> list[dict[str, Any]]:
    """For each group, the sums of what is known. A day's key is its number since the epoch."""
    day = (
        model_calls.c.finished_at + sa.literal_column(str(utc_offset * 60_000))
    ) // sa.literal_column(str(DAY_MS), sa.BigInteger)
    # SQL does not group by a constant.
    nothing = sa.func.nullif(model_calls.c.model, model_calls.c.model)
    key = {"day": day, "thread": model_calls.c.root_id, "total": nothing}.get(
        by, model_calls.c.get(by)
    )
    assert key is not None
    where = scope.conditions()
    misses: dict[object, Counter[str]] = defaultdict(Counter)
    missed = sa.select(key, model_calls.c.miss, sa.func.count()).where(
        *where, model_calls.c.miss.is_not(None)
    )
    for group, reason, count in connection.execute(missed.group_by(key, model_calls.c.miss)):
        misses[group][reason] = count
    reported = sa.case((model_calls.c.cached_tokens.is_not(None), model_calls.c.input_tokens))
    cached = sa.cast(sa.func.sum(model_calls.c.cached_tokens), sa.Float)
    query = sa.select(
        key.label("key"),
        sa.func.count().label("calls"),
        (sa.func.count() - sa.func.count(model_calls.c.cost)).label("unpriced_calls"),
        (cached / sa.func.nullif(sa.func.sum(reported), 0, type_=sa.Float)).label("cache_rate"),
        _net(model_calls.c.saved, model_calls.c.cost).label("saved"),
        _net(model_calls.c.saved_tokens, model_calls.c.input_tokens).label("saved_tokens"),
        *(
            sa.cast(sa.func.sum(model_calls.c[name]), model_calls.c[name].type).label(name)
            for name in _USAGE
        ),
    )
    rows = connection.execute(query.where(*where).group_by(key)).mappings()
    return [{**row, "misses": dict(misses[row["key"]].most_common())} for row in rows]
