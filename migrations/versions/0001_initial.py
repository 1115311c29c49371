"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "agents",
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("definition", sa.JSON(none_as_null=True), nullable=False),
        sa.PrimaryKeyConstraint("app", "name", name=op.f("pk_agents")),
    )
    op.create_table(
        "blobs",
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("hash", name=op.f("pk_blobs")),
    )
    op.create_table(
        "index_progress",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("last_pk", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_index_progress")),
    )
    op.create_table(
        "index_totals",
        sa.Column("tag", sa.Text(), nullable=False),
        sa.Column("messages", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("tag", name=op.f("pk_index_totals")),
    )
    op.create_table(
        "memories",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("pinned", sa.Boolean(), nullable=False),
        sa.Column("confidence", sa.Float(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("said_at", sa.BigInteger(), nullable=False),
        sa.Column("noted_on", sa.Text(), nullable=False),
        sa.Column("supersedes", sa.Text(), nullable=True),
        sa.Column("superseded_by", sa.Text(), nullable=True),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("sources", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("revisions", sa.JSON(none_as_null=True), nullable=False),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_memories")),
        sa.UniqueConstraint("id", name=op.f("uq_memories_id")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_memories_identity_key"), "memories", ["identity", "key"], unique=False)
    op.create_index(
        op.f("ix_memories_identity_status"), "memories", ["identity", "status"], unique=False
    )
    op.create_table(
        "model_calls",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("finished_at", sa.BigInteger(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("identity", sa.Text(), nullable=True),
        sa.Column("root_id", sa.Text(), nullable=True),
        sa.Column("root_turn_id", sa.Text(), nullable=True),
        sa.Column("thread_id", sa.Text(), nullable=True),
        sa.Column("turn_id", sa.Text(), nullable=True),
        sa.Column("generation", sa.Integer(), nullable=True),
        sa.Column("input_tokens", sa.BigInteger(), nullable=True),
        sa.Column("cached_tokens", sa.BigInteger(), nullable=True),
        sa.Column("cache_write_tokens", sa.BigInteger(), nullable=True),
        sa.Column("output_tokens", sa.BigInteger(), nullable=True),
        sa.Column("cost", sa.Float(), nullable=True),
        sa.Column("prefix_cost", sa.Float(), nullable=True),
        sa.Column("miss", sa.Text(), nullable=True),
        sa.Column("idle_ms", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_model_calls")),
    )
    op.create_index(
        op.f("ix_model_calls_finished_at"), "model_calls", ["finished_at"], unique=False
    )
    op.create_index(
        op.f("ix_model_calls_root_id_root_turn_id_cost"),
        "model_calls",
        ["root_id", "root_turn_id", "cost"],
        unique=False,
    )
    op.create_table(
        "retractions",
        sa.Column("number", KEY, nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("current_id", sa.Text(), nullable=True),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("former_texts", sa.JSON(none_as_null=True), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_retractions")),
        sa.UniqueConstraint("item_id", name=op.f("uq_retractions_item_id")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_retractions_current_id"), "retractions", ["current_id"], unique=False)
    op.create_table(
        "memory_tags",
        sa.Column("memory_pk", KEY, nullable=False),
        sa.Column("tag", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["memory_pk"], ["memories.pk"], name=op.f("fk_memory_tags_memory_pk")
        ),
        sa.PrimaryKeyConstraint("memory_pk", "tag", name=op.f("pk_memory_tags")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "memory_vectors",
        sa.Column("memory_pk", KEY, nullable=False),
        sa.Column("embedder", sa.Text(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["memory_pk"], ["memories.pk"], name=op.f("fk_memory_vectors_memory_pk")
        ),
        sa.PrimaryKeyConstraint("memory_pk", "embedder", name=op.f("pk_memory_vectors")),
    )
    op.create_table(
        "threads",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("external_id", sa.Text(), nullable=True),
        sa.Column("title", sa.Text(), nullable=True),
        sa.Column("metadata", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("tools_hash", sa.Text(), nullable=True),
        sa.Column("use_memory", sa.Boolean(), nullable=False),
        sa.Column("archived", sa.Boolean(), nullable=False),
        sa.Column("forked_from", sa.Text(), nullable=True),
        sa.Column("pins", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("parent_id", sa.Text(), nullable=True),
        sa.Column("assignment", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("last_write_at", sa.BigInteger(), nullable=False),
        sa.Column("last_turn_at", sa.BigInteger(), nullable=True),
        sa.Column("last_call", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("head", sa.Integer(), nullable=False),
        sa.Column("length", sa.Integer(), nullable=False),
        sa.Column("tip_id", sa.Text(), nullable=True),
        sa.Column("last_seq", sa.BigInteger(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("token_scale", sa.Float(), nullable=False),
        sa.Column("lock_holder", sa.Text(), nullable=True),
        sa.Column("fence", sa.BigInteger(), nullable=False),
        sa.Column("idle_mark", sa.Integer(), nullable=False),
        sa.Column("idle_failures", sa.Integer(), nullable=False),
        sa.Column("idle_retry_at", sa.BigInteger(), nullable=False),
        sa.Column("mined_length", sa.Integer(), nullable=False),
        sa.Column("mining_failures", sa.Integer(), nullable=False),
        sa.Column("unusable_answers", sa.Integer(), nullable=False),
        sa.Column("mining_retry_at", sa.BigInteger(), nullable=False),
        sa.Column("deleted", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["tools_hash"], ["blobs.hash"], name=op.f("fk_threads_tools_hash")),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_threads")),
        sa.UniqueConstraint("id", name=op.f("uq_threads_id")),
        sa.UniqueConstraint(
            "identity", "app", "external_id", name=op.f("uq_threads_identity_app_external_id")
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_threads_identity_last_write_at"),
        "threads",
        ["identity", "last_write_at"],
        unique=False,
    )
    op.create_index(
        "ix_threads_buried",
        "threads",
        ["pk"],
        unique=False,
        sqlite_where=sa.text("deleted = 1"),
        postgresql_where=sa.text("deleted"),
    )
    op.create_index(op.f("ix_threads_parent_id"), "threads", ["parent_id"], unique=False)
    op.create_index(op.f("ix_threads_tools_hash"), "threads", ["tools_hash"], unique=False)
    op.create_table(
        "events",
        sa.Column("thread_pk", KEY, nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("turn_id", sa.Text(), nullable=True),
        sa.Column("message_id", sa.Text(), nullable=True),
        sa.Column("data", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(["thread_pk"], ["threads.pk"], name=op.f("fk_events_thread_pk")),
        sa.PrimaryKeyConstraint("thread_pk", "seq", name=op.f("pk_events")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "generations",
        sa.Column("thread_pk", KEY, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("dialect", sa.Text(), nullable=False),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("tools_hash", sa.Text(), nullable=False),
        sa.Column("instructions_hash", sa.Text(), nullable=False),
        sa.Column("first_depth", sa.Integer(), nullable=False),
        sa.Column("final_length", sa.Integer(), nullable=True),
        sa.Column("final_tokens", sa.BigInteger(), nullable=True),
        sa.Column("branch", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("set_aside", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("released", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("segments", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("receipt", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("notice", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("block", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("fold", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["instructions_hash"], ["blobs.hash"], name=op.f("fk_generations_instructions_hash")
        ),
        sa.ForeignKeyConstraint(
            ["thread_pk"], ["threads.pk"], name=op.f("fk_generations_thread_pk")
        ),
        sa.ForeignKeyConstraint(
            ["tools_hash"], ["blobs.hash"], name=op.f("fk_generations_tools_hash")
        ),
        sa.PrimaryKeyConstraint("thread_pk", "number", name=op.f("pk_generations")),
    )
    op.create_index(
        op.f("ix_generations_instructions_hash"), "generations", ["instructions_hash"], unique=False
    )
    op.create_index(op.f("ix_generations_tools_hash"), "generations", ["tools_hash"], unique=False)
    op.create_table(
        "held_folds",
        sa.Column("thread_pk", KEY, nullable=False),
        sa.Column("data", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["thread_pk"], ["threads.pk"], name=op.f("fk_held_folds_thread_pk")
        ),
        sa.PrimaryKeyConstraint("thread_pk", name=op.f("pk_held_folds")),
    )
    op.create_table(
        "idempotency_keys",
        sa.Column("thread_pk", KEY, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("result", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["thread_pk"], ["threads.pk"], name=op.f("fk_idempotency_keys_thread_pk")
        ),
        sa.PrimaryKeyConstraint("thread_pk", "key", name=op.f("pk_idempotency_keys")),
    )
    op.create_table(
        "loans",
        sa.Column("thread_pk", KEY, nullable=False),
        sa.Column("source_pk", KEY, nullable=False),
        sa.Column("strand", sa.Integer(), nullable=False),
        sa.Column("end_depth", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["source_pk"], ["threads.pk"], name=op.f("fk_loans_source_pk")),
        sa.ForeignKeyConstraint(["thread_pk"], ["threads.pk"], name=op.f("fk_loans_thread_pk")),
        sa.PrimaryKeyConstraint("thread_pk", "source_pk", "strand", name=op.f("pk_loans")),
    )
    op.create_index(op.f("ix_loans_source_pk"), "loans", ["source_pk"], unique=False)
    op.create_table(
        "messages",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("thread_pk", KEY, nullable=False),
        sa.Column("strand", sa.Integer(), nullable=False),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.Column("parent_id", sa.Text(), nullable=True),
        sa.Column("turn_id", sa.Text(), nullable=True),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("detail", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["thread_pk"], ["threads.pk"], name=op.f("fk_messages_thread_pk")),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_messages")),
        sa.UniqueConstraint("id", name=op.f("uq_messages_id")),
        sa.UniqueConstraint(
            "thread_pk", "strand", "depth", name=op.f("uq_messages_thread_pk_strand_depth")
        ),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "notes",
        sa.Column("thread_pk", KEY, nullable=False),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("hit_ids", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("as_of", sa.BigInteger(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["thread_pk"], ["threads.pk"], name=op.f("fk_notes_thread_pk")),
        sa.PrimaryKeyConstraint("thread_pk", "depth", name=op.f("pk_notes")),
    )
    op.create_table(
        "steers",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("thread_pk", KEY, nullable=False),
        sa.Column("message", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(["thread_pk"], ["threads.pk"], name=op.f("fk_steers_thread_pk")),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_steers")),
    )
    op.create_index(op.f("ix_steers_thread_pk"), "steers", ["thread_pk"], unique=False)
    op.create_table(
        "subtasks",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("turn_id", sa.Text(), nullable=False),
        sa.Column("thread_pk", KEY, nullable=False),
        sa.Column("child_id", sa.Text(), nullable=False),
        sa.Column("reported", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["thread_pk"], ["threads.pk"], name=op.f("fk_subtasks_thread_pk")),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_subtasks")),
        sa.UniqueConstraint("turn_id", name=op.f("uq_subtasks_turn_id")),
    )
    op.create_index(
        op.f("ix_subtasks_thread_pk_reported"), "subtasks", ["thread_pk", "reported"], unique=False
    )
    op.create_table(
        "tool_calls",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("thread_pk", KEY, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("is_error", sa.Boolean(), nullable=False),
        sa.Column("approval", sa.Text(), nullable=True),
        sa.Column("expires_at", sa.BigInteger(), nullable=True),
        sa.Column("output", sa.Text(), nullable=True),
        sa.Column("verdicts", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("withheld", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["thread_pk"], ["threads.pk"], name=op.f("fk_tool_calls_thread_pk")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tool_calls")),
    )
    op.create_index(op.f("ix_tool_calls_thread_pk"), "tool_calls", ["thread_pk"], unique=False)
    op.create_table(
        "turns",
        sa.Column("pk", KEY, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("thread_pk", KEY, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("reply_id", sa.Text(), nullable=True),
        sa.Column("error", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("usage", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("timing", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("recall", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("warnings", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("queued_message", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("draft", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["thread_pk"], ["threads.pk"], name=op.f("fk_turns_thread_pk")),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_turns")),
        sa.UniqueConstraint("id", name=op.f("uq_turns_id")),
    )
    op.create_index(op.f("ix_turns_thread_pk"), "turns", ["thread_pk"], unique=False)
    op.create_index(
        "ix_turns_unfinished",
        "turns",
        ["pk"],
        unique=False,
        sqlite_where=sa.text("status IN ('queued', 'running')"),
        postgresql_where=sa.text("status IN ('queued', 'running')"),
    )
    op.create_table(
        "attachments",
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["hash"], ["blobs.hash"], name=op.f("fk_attachments_hash")),
        sa.ForeignKeyConstraint(
            ["message_id"],
            ["messages.id"],
            name=op.f("fk_attachments_message_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("message_id", "hash", name=op.f("pk_attachments")),
    )
    op.create_index(op.f("ix_attachments_hash"), "attachments", ["hash"], unique=False)
    op.create_table(
        "message_vectors",
        sa.Column("message_pk", KEY, nullable=False),
        sa.Column("embedder", sa.Text(), nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["message_pk"],
            ["messages.pk"],
            name=op.f("fk_message_vectors_message_pk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("message_pk", "embedder", name=op.f("pk_message_vectors")),
    )
    op.create_index(
        op.f("ix_message_vectors_embedder_identity_message_pk"),
        "message_vectors",
        ["embedder", "identity", "message_pk"],
        unique=False,
    )
    op.execute("INSERT INTO index_progress (name, last_pk) VALUES ('words', 0)")
    if op.get_bind().dialect.name == "sqlite":
        _for_sqlite()
    else:
        _for_postgresql()


def _for_sqlite() -> None:
    for name in ("message_words", "memory_words"):
        op.execute(f"CREATE VIRTUAL TABLE {name} USING fts5(terms, content='', tokenize=ascii)")
    for name, kind in (("message_words_usage", "row"), ("message_words_uses", "instance")):
        op.execute(f"CREATE VIRTUAL TABLE {name} USING fts5vocab(message_words, {kind})")


def _for_postgresql() -> None:
    for name in ("message_words", "memory_words"):
        op.execute(
            f"CREATE TABLE {name} (rowid bigint, part integer, length integer NOT NULL, "
            "terms tsvector NOT NULL, repeats jsonb NOT NULL, PRIMARY KEY (rowid, part))"
        )
        op.execute(
            f"CREATE INDEX ix_{name}_terms ON {name} USING gin (terms) WITH (fastupdate=off)"
        )
    for statement in (
        "CREATE TABLE daemons "
        "(id text PRIMARY KEY, channel text NOT NULL, expires_at timestamptz NOT NULL)",
        "CREATE TABLE commits "
        "(daemon text PRIMARY KEY REFERENCES daemons ON DELETE CASCADE, number bigint NOT NULL)",
        "CREATE TABLE claims "
        "(name text PRIMARY KEY, daemon text REFERENCES daemons ON DELETE SET NULL)",
        "CREATE INDEX ix_claims_daemon ON claims (daemon)",
        "CREATE TABLE versions (name text PRIMARY KEY, number bigint NOT NULL)",
        "INSERT INTO versions VALUES ('agents', 0), ('retractions', 0), ('vectors', 0)",
        # SQLite's name for it, so that one query serves both engines.
        "CREATE FUNCTION instr(text, text) RETURNS integer "
        "LANGUAGE sql IMMUTABLE AS 'SELECT strpos($1, $2)'",
        "CREATE INDEX ix_threads_root_id ON threads ((assignment ->> 'root_id')) "
        "WHERE assignment ->> 'root_id' IS NOT NULL",
    ):
        op.execute(statement)
