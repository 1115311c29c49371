"""The schema. migrations/ must build exactly this, and a test checks that it does.

Instants are milliseconds since the epoch. `pk` is internal and `id` is public.
Each text, JSON or binary column says with `info=` what a purge does to it: see `OnPurge`.
"""

from enum import Enum, auto
from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite makes a key its rowid only when it is spelt INTEGER.
Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Instant = sa.BigInteger()
Json = sa.JSON(none_as_null=True)
SET_APART = "scope IS NOT NULL OR memory_epoch > 0"
"""Holds for each thread with indexed messages that an unscoped thread may not recall."""


class OnPurge(Enum):
    """What redacting a text does to a column. Deleting an identity removes whole rows instead.

    The code that does it is in store/purge and runtime/purge. tests/purge holds it to what the
    columns declare.
    """

    MASKED = auto()
    """The text is replaced by the mask, in place."""
    DROPPED = auto()
    """The value or its row is dropped, and made again from masked text if it is still needed."""
    REPORTED = auto()
    """It is left, and the purge reports the table: apps' agents, and names that a client chose."""
    NO_USER_TEXT = auto()
    """There is nothing to remove: ids, hashes, numbers, and words of the daemon or its config."""


_MASKED = {"on_purge": OnPurge.MASKED}
_DROPPED = {"on_purge": OnPurge.DROPPED}
_REPORTED = {"on_purge": OnPurge.REPORTED}
_NO_USER_TEXT = {"on_purge": OnPurge.NO_USER_TEXT}


def on_purge(column: sa.Column[Any]) -> OnPurge | None:
    """Return what the column declares, or None if it does not say."""
    return column.info.get("on_purge")


def _required(name: str, kind: Any, *args: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *args, nullable=False, **options)


def _of_thread(name: str = "thread_pk", **options: Any) -> sa.Column[Any]:
    return _required(name, Key, sa.ForeignKey("threads.pk"), **options)


# Tool lists, instructions and attachments, stored once however many rows use them.
blobs = sa.Table(
    "blobs",
    metadata,
    _required("hash", sa.Text, primary_key=True, info=_NO_USER_TEXT),
    _required("text", sa.Text, info=_DROPPED),
)

threads = sa.Table(
    "threads",
    metadata,
    _required("pk", Key, primary_key=True),
    _required("id", sa.Text, unique=True, info=_NO_USER_TEXT),
    _required("identity", sa.Text, info=_REPORTED),
    _required("agent", sa.Text, info=_REPORTED),
    _required("app", sa.Text, info=_REPORTED),
    sa.Column("external_id", sa.Text, info=_DROPPED),
    sa.Column("title", sa.Text, info=_MASKED),
    sa.Column("model", sa.Text, info=_REPORTED),
    sa.Column("tools_hash", sa.Text, sa.ForeignKey("blobs.hash"), index=True, info=_NO_USER_TEXT),
    _required("use_memory", sa.Boolean),
    _required("archived", sa.Boolean),
    sa.Column("forked_from", sa.Text, info=_NO_USER_TEXT),
    _required("pins", Json, info=_NO_USER_TEXT),
    sa.Column("parent_id", sa.Text, index=True, info=_NO_USER_TEXT),
    sa.Column("assignment", Json, info=_MASKED),
    _required("created_at", Instant),
    _required("last_write_at", Instant),
    sa.Column("last_turn_at", Instant),
    sa.Column("last_call", Json, info=_NO_USER_TEXT),
    _required("head", sa.Integer),
    _required("length", sa.Integer),
    sa.Column("tip_id", sa.Text, info=_NO_USER_TEXT),
    _required("last_seq", sa.BigInteger),
    _required("tokens", sa.BigInteger),
    _required("token_scale", sa.Float),
    sa.Column("lock_holder", sa.Text, info=_NO_USER_TEXT),
    _required("fence", sa.BigInteger),
    _required("idle_mark", sa.Integer),
    _required("idle_failures", sa.Integer),
    _required("idle_retry_at", Instant),
    _required("mined_length", sa.Integer),
    _required("mining_failures", sa.Integer),
    _required("unusable_answers", sa.Integer),
    _required("mining_retry_at", Instant),
    # A deleted thread keeps an emptied row for as long as a fork needs its messages.
    _required("deleted", sa.Boolean),
    # In US dollars, its sub-agents' calls included. It is the sum of its rows in `model_calls`.
    _required("spent", sa.Float, server_default="0"),
    sa.Column("scope", sa.Text, info=_REPORTED),
    _required("isolated", sa.Boolean, server_default=sa.false()),
    _required("memory_epoch", sa.Integer, server_default="0"),
    _required("auto_title", sa.Boolean, server_default=sa.false()),
    _required("ephemeral", sa.Boolean, server_default=sa.false()),
    _required("last_turn_failed", sa.Boolean, server_default=sa.false()),
    sa.Column("asking", Json, info=_NO_USER_TEXT),
    sa.Column("allowed_tools", Json, info=_REPORTED),
    _required("learn", sa.Boolean, server_default=sa.true()),
    _required("capture", sa.Boolean, server_default=sa.false()),
    sa.UniqueConstraint("identity", "app", "external_id"),
    sa.Index(None, "identity", "last_write_at"),
    # Partial indexes are so on PostgreSQL too. Saying that here would load its dialect at start.
    sa.Index("ix_threads_buried", "pk", sqlite_where=sa.text("deleted = 1")),
    sa.Index("ix_threads_ephemeral", "pk", sqlite_where=sa.text("ephemeral = 1")),
    sa.Index("ix_threads_set_apart", "identity", "scope", sqlite_where=sa.text(SET_APART)),
    sqlite_autoincrement=True,
)

# What an app gives a thread and may be large. Every commit rewrites the thread's own row.
thread_details = sa.Table(
    "thread_details",
    metadata,
    _of_thread(primary_key=True),
    sa.Column("metadata", Json, info=_MASKED),
    sa.Column("options", Json, info=_MASKED),
    sa.Column("instructions", sa.Text, info=_MASKED),
)

messages = sa.Table(
    "messages",
    metadata,
    _required("pk", Key, primary_key=True),
    _required("id", sa.Text, unique=True, info=_NO_USER_TEXT),
    _of_thread(),
    _required("strand", sa.Integer),
    _required("depth", sa.Integer),
    sa.Column("parent_id", sa.Text, info=_NO_USER_TEXT),
    sa.Column("turn_id", sa.Text, info=_NO_USER_TEXT),
    _required("role", sa.Text, info=_NO_USER_TEXT),
    _required("author", sa.Text, info=_NO_USER_TEXT),
    _required("tokens", sa.Integer),
    _required("created_at", Instant),
    sa.Column("detail", Json, info=_MASKED),
    _required("text", sa.Text, info=_MASKED),
    _required("off_record", sa.Boolean, server_default=sa.false()),
    sa.UniqueConstraint("thread_pk", "strand", "depth"),
    sqlite_autoincrement=True,
)

attachments = sa.Table(
    "attachments",
    metadata,
    _required(
        "message_id",
        sa.Text,
        sa.ForeignKey("messages.id", ondelete="CASCADE"),
        primary_key=True,
        info=_NO_USER_TEXT,
    ),
    _required(
        "hash",
        sa.Text,
        sa.ForeignKey("blobs.hash"),
        primary_key=True,
        index=True,
        info=_NO_USER_TEXT,
    ),
)

# The messages of other threads that a fork refers to: those of a strand, before `end_depth`.
loans = sa.Table(
    "loans",
    metadata,
    _of_thread(primary_key=True),
    _of_thread("source_pk", primary_key=True, index=True),
    _required("strand", sa.Integer, primary_key=True),
    _required("end_depth", sa.Integer),
)

generations = sa.Table(
    "generations",
    metadata,
    _of_thread(primary_key=True),
    _required("number", sa.Integer, primary_key=True),
    _required("reason", sa.Text, info=_NO_USER_TEXT),
    _required("created_at", Instant),
    _required("model", sa.Text, info=_REPORTED),
    _required("dialect", sa.Text, info=_NO_USER_TEXT),
    _required("profile", sa.Text, info=_NO_USER_TEXT),
    _required("tools_hash", sa.Text, sa.ForeignKey("blobs.hash"), index=True, info=_NO_USER_TEXT),
    _required(
        "instructions_hash", sa.Text, sa.ForeignKey("blobs.hash"), index=True, info=_NO_USER_TEXT
    ),
    _required("first_depth", sa.Integer),
    sa.Column("final_length", sa.Integer),
    sa.Column("final_tokens", sa.BigInteger),
    _required("branch", Json, info=_NO_USER_TEXT),
    _required("set_aside", Json, info=_NO_USER_TEXT),
    _required("released", Json, info=_NO_USER_TEXT),
    _required("segments", Json, info=_NO_USER_TEXT),
    sa.Column("receipt", Json, info=_NO_USER_TEXT),
    sa.Column("notice", Json, info=_NO_USER_TEXT),
    _required("block", Json, info=_MASKED),
    _required("fold", Json, info=_MASKED),
    _required("layout", sa.Integer, server_default="1"),
)

# A summary that is finished, but waits because the provider's cache is still warm.
held_folds = sa.Table(
    "held_folds",
    metadata,
    _of_thread(primary_key=True),
    _required("data", Json, info=_DROPPED),
)

# The head generation's recall notes. They are dropped when it is sealed.
notes = sa.Table(
    "notes",
    metadata,
    _of_thread(primary_key=True),
    _required("depth", sa.Integer, primary_key=True),
    _required("tokens", sa.Integer),
    _required("hit_ids", Json, info=_NO_USER_TEXT),
    _required("as_of", sa.BigInteger),
    _required("text", sa.Text, info=_DROPPED),
)

turns = sa.Table(
    "turns",
    metadata,
    _required("pk", Key, primary_key=True),
    _required("id", sa.Text, unique=True, info=_NO_USER_TEXT),
    _of_thread(index=True),
    _required("status", sa.Text, info=_NO_USER_TEXT),
    _required("message_id", sa.Text, info=_NO_USER_TEXT),
    _required("created_at", Instant),
    sa.Column("reply_id", sa.Text, info=_NO_USER_TEXT),
    sa.Column("error", Json, info=_MASKED),
    sa.Column("usage", Json, info=_NO_USER_TEXT),
    sa.Column("timing", Json, info=_NO_USER_TEXT),
    sa.Column("recall", Json, info=_NO_USER_TEXT),
    sa.Column("warnings", Json, info=_MASKED),
    sa.Column("queued_message", Json, info=_MASKED),
    # The first save of a streaming reply. Later ones are in `draft_pieces`.
    sa.Column("draft", sa.Text, info=_MASKED),
    sa.Column("options", Json, info=_MASKED),
    sa.Column("model", sa.Text, info=_REPORTED),
    _required("has_output", sa.Boolean, server_default=sa.false()),
    _required("app_driven", sa.Boolean, server_default=sa.false()),
    sa.Index("ix_turns_unfinished", "pk", sqlite_where=sa.text("status IN ('queued', 'running')")),
)

# What follows `turns.draft`. Each save adds a row, and the reply's commit drops them all.
draft_pieces = sa.Table(
    "draft_pieces",
    metadata,
    _required("pk", Key, primary_key=True),
    _of_thread(index=True),
    _required("turn_id", sa.Text, info=_NO_USER_TEXT),
    _required("text", sa.Text, info=_DROPPED),
)

# Messages that were handed to a running turn, until it puts them in the transcript.
steers = sa.Table(
    "steers",
    metadata,
    _required("pk", Key, primary_key=True),
    _of_thread(index=True),
    _required("message", Json, info=_MASKED),
)

# A turn that a thread gave to a sub-agent.
subtasks = sa.Table(
    "subtasks",
    metadata,
    _required("pk", Key, primary_key=True),
    _required("turn_id", sa.Text, unique=True, info=_NO_USER_TEXT),
    _of_thread(),
    _required("child_id", sa.Text, info=_NO_USER_TEXT),
    _required("reported", sa.Boolean),
    sa.Index(None, "thread_pk", "reported"),
)

# The agents that apps have defined.
agents = sa.Table(
    "agents",
    metadata,
    _required("app", sa.Text, primary_key=True, info=_REPORTED),
    _required("name", sa.Text, primary_key=True, info=_REPORTED),
    _required("definition", Json, info=_REPORTED),
)

tool_calls = sa.Table(
    "tool_calls",
    metadata,
    _required("id", sa.Text, primary_key=True, info=_NO_USER_TEXT),
    _of_thread(index=True),
    _required("status", sa.Text, info=_NO_USER_TEXT),
    _required("is_error", sa.Boolean),
    sa.Column("approval", sa.Text, info=_NO_USER_TEXT),
    sa.Column("expires_at", Instant),
    sa.Column("output", sa.Text, info=_MASKED),
    sa.Column("verdicts", Json, info=_NO_USER_TEXT),
    _required("withheld", sa.Boolean),
    sa.Column("parts", Json, info=_MASKED),
)

# It holds no text, and outlives its thread, so that what was spent stays spent.
model_calls = sa.Table(
    "model_calls",
    metadata,
    _required("pk", Key, primary_key=True),
    _required("finished_at", Instant, index=True),
    _required("purpose", sa.Text, info=_NO_USER_TEXT),
    _required("model", sa.Text, info=_REPORTED),
    sa.Column("identity", sa.Text, info=_REPORTED),
    sa.Column("root_id", sa.Text, info=_NO_USER_TEXT),
    sa.Column("root_turn_id", sa.Text, info=_NO_USER_TEXT),
    sa.Column("thread_id", sa.Text, info=_NO_USER_TEXT),
    sa.Column("turn_id", sa.Text, info=_NO_USER_TEXT),
    sa.Column("generation", sa.Integer),
    sa.Column("input_tokens", sa.BigInteger),
    sa.Column("cached_tokens", sa.BigInteger),
    sa.Column("cache_write_tokens", sa.BigInteger),
    sa.Column("output_tokens", sa.BigInteger),
    sa.Column("cost", sa.Float),
    sa.Column("prefix_cost", sa.Float),
    sa.Column("miss", sa.Text, info=_NO_USER_TEXT),
    sa.Column("idle_ms", sa.BigInteger),
    sa.Column("saved_tokens", sa.BigInteger),
    sa.Column("saved", sa.Float),
    sa.Index(None, "root_id", "root_turn_id", "cost"),
)

# An event refers to its message or turn, and holds no copy of either.
events = sa.Table(
    "events",
    metadata,
    _of_thread(primary_key=True),
    _required("seq", sa.BigInteger, primary_key=True),
    _required("type", sa.Text, info=_NO_USER_TEXT),
    sa.Column("turn_id", sa.Text, info=_NO_USER_TEXT),
    sa.Column("message_id", sa.Text, info=_NO_USER_TEXT),
    sa.Column("data", Json, info=_MASKED),
    sqlite_with_rowid=False,
)

idempotency_keys = sa.Table(
    "idempotency_keys",
    metadata,
    _of_thread(primary_key=True),
    _required("key", sa.Text, primary_key=True, info=_REPORTED),
    _required("fingerprint", sa.Text, info=_NO_USER_TEXT),
    _required("result", Json, info=_NO_USER_TEXT),
)

# A reply's text is split over its events, so a purge cannot search these, and drops them all.
captures = sa.Table(
    "captures",
    metadata,
    _required("pk", Key, primary_key=True),
    _of_thread(index=True),
    _required("turn_id", sa.Text, info=_NO_USER_TEXT),
    _required("generation", sa.Integer),
    _required("sent_at", Instant),
    _required("model", sa.Text, info=_REPORTED),
    sa.Column("status", sa.Integer),
    _required("request_bytes", sa.BigInteger),
    _required("response_bytes", sa.BigInteger),
    _required("request", sa.Text, info=_DROPPED),
    _required("response", sa.Text, info=_DROPPED),
)

# What lets a client use the HTTP listener. Only a hash of each secret is kept.
tokens = sa.Table(
    "tokens",
    metadata,
    _required("id", sa.Text, primary_key=True, info=_NO_USER_TEXT),
    _required("hash", sa.Text, unique=True, info=_NO_USER_TEXT),
    _required("app", sa.Text, info=_REPORTED),
    _required("identity", sa.Text, info=_REPORTED),
    _required("admin", sa.Boolean),
    _required("created_at", Instant),
)

# The replies of a thread as its HTTP client knows them, by digests. See `core/exchanges.py`.
exchanges = sa.Table(
    "exchanges",
    metadata,
    _required("pk", Key, primary_key=True),
    _required("id", sa.Text, unique=True, info=_NO_USER_TEXT),
    _of_thread(index=True),
    sa.Column("parent_id", sa.Text, index=True, info=_NO_USER_TEXT),
    _required("created_at", Instant),
    sa.Column("message_id", sa.Text, info=_NO_USER_TEXT),
    sa.Column("chain", sa.Text, index=True, info=_NO_USER_TEXT),
    sa.Column("ending", sa.Text, index=True, info=_NO_USER_TEXT),
    _required("digests", sa.Text, info=_NO_USER_TEXT),
    _required("opening", sa.Text, info=_NO_USER_TEXT),
    _required("length", sa.Integer),
    _required("is_known", sa.Boolean),
    _required("is_named", sa.Boolean),
    sa.Column("asked", sa.Text, index=True, info=_NO_USER_TEXT),
    sa.Column("key", sa.Text, index=True, info=_NO_USER_TEXT),
    sa.Column("attempt", Json, info=_NO_USER_TEXT),
)

memories = sa.Table(
    "memories",
    metadata,
    _required("pk", Key, primary_key=True),
    _required("id", sa.Text, unique=True, info=_NO_USER_TEXT),
    _required("identity", sa.Text, info=_REPORTED),
    _required("status", sa.Text, info=_NO_USER_TEXT),
    _required("kind", sa.Text, info=_NO_USER_TEXT),
    _required("pinned", sa.Boolean),
    _required("confidence", sa.Float),
    _required("author", sa.Text, info=_NO_USER_TEXT),
    _required("created_at", Instant),
    _required("said_at", Instant),
    _required("noted_on", sa.Text, info=_NO_USER_TEXT),
    sa.Column("supersedes", sa.Text, info=_NO_USER_TEXT),
    sa.Column("superseded_by", sa.Text, info=_NO_USER_TEXT),
    _required("key", sa.Text, info=_DROPPED),
    _required("text", sa.Text, info=_MASKED),
    _required("tags", Json, info=_MASKED),
    _required("sources", Json, info=_NO_USER_TEXT),
    _required("revisions", Json, info=_MASKED),
    sa.Index(None, "identity", "key"),
    sa.Index(None, "identity", "status"),
    sqlite_autoincrement=True,
)

# The tags again, as rows that a query can filter by.
memory_tags = sa.Table(
    "memory_tags",
    metadata,
    _required("memory_pk", Key, sa.ForeignKey("memories.pk"), primary_key=True),
    _required("tag", sa.Text, primary_key=True, info=_DROPPED),
    sqlite_with_rowid=False,
)

retractions = sa.Table(
    "retractions",
    metadata,
    _required("number", Key, primary_key=True),
    _required("item_id", sa.Text, unique=True, info=_NO_USER_TEXT),
    sa.Column("current_id", sa.Text, index=True, info=_NO_USER_TEXT),
    _required("text", sa.Text, info=_MASKED),
    _required("former_texts", Json, info=_MASKED),
    sqlite_autoincrement=True,
)

message_vectors = sa.Table(
    "message_vectors",
    metadata,
    _required(
        "message_pk", Key, sa.ForeignKey("messages.pk", ondelete="CASCADE"), primary_key=True
    ),
    _required("embedder", sa.Text, primary_key=True, info=_NO_USER_TEXT),
    _required("identity", sa.Text, info=_REPORTED),
    _required("vector", sa.LargeBinary, info=_DROPPED),
    sa.Index(None, "embedder", "identity", "message_pk"),
)

memory_vectors = sa.Table(
    "memory_vectors",
    metadata,
    _required("memory_pk", Key, sa.ForeignKey("memories.pk"), primary_key=True),
    _required("embedder", sa.Text, primary_key=True, info=_NO_USER_TEXT),
    _required("vector", sa.LargeBinary, info=_DROPPED),
)

# How many of an identity's messages recall can find: the N of BM25.
index_totals = sa.Table(
    "index_totals",
    metadata,
    _required("tag", sa.Text, primary_key=True, info=_NO_USER_TEXT),
    _required("messages", sa.BigInteger),
)

# How far a derived index has read: the pk of the last message in it. For the consolidation of an
# identity's memories, how many it has compared. For the word index's rebuild, the last pk left.
# For the wipe that follows an ephemeral thread, how many deletions it is owed for.
index_progress = sa.Table(
    "index_progress",
    metadata,
    _required("name", sa.Text, primary_key=True, info=_NO_USER_TEXT),
    _required("last_pk", sa.BigInteger),
)
