"""The search index."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
Id = sa.String().with_variant(sa.String(collation="C"), "postgresql")

SEARCHED_TABLES = ("passages", "indexed_records")


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def upgrade() -> None:
    op.create_table(
        "unindexed",
        sa.Column("seq", Serial, primary_key=True, autoincrement=False),
        *_required(scope=Id),
    )
    op.create_index("unindexed_by_scope", "unindexed", ["scope", "seq"])

    op.create_table(
        "shelves",
        sa.Column("id", Serial, primary_key=True),
        *_required(scope=Id, name=Id, size=sa.BigInteger, revision=sa.BigInteger),
        sa.UniqueConstraint("scope", "name", name="shelves_by_name"),
        sqlite_autoincrement=True,
    )

    op.create_table(
        "indexed_entries",
        sa.Column("seq", Serial, primary_key=True, autoincrement=False),
        *_required(shelf=sa.BigInteger, session=Id, position=sa.Integer, role=sa.String, at=sa.Double),
        *_required(speaker=sa.Text, size=sa.Integer, embedded=sa.Boolean),
    )
    op.create_index("indexed_entries_by_place", "indexed_entries", ["session", "position"])
    op.create_index("indexed_entries_by_shelf", "indexed_entries", ["shelf", "embedded", "seq"])

    op.create_table(
        "passages",
        sa.Column("id", Serial, primary_key=True, autoincrement=False),
        *_required(kind=sa.String, start=sa.Integer, stop=sa.Integer, asks=sa.Boolean, terms=sa.Text),
        sa.Column("call", sa.BigInteger),
    )
    linked = sa.text("call IS NOT NULL")
    op.create_index("passages_by_call", "passages", ["call"], sqlite_where=linked, postgresql_where=linked)

    op.create_table(
        "indexed_records",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("record", Id, nullable=False, unique=True),
        *_required(shelf=sa.BigInteger, terms=sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_index("indexed_records_by_shelf", "indexed_records", ["shelf"])

    op.create_table(
        "vectors",
        sa.Column("passage", Serial, primary_key=True, autoincrement=False),
        *_required(shelf=sa.BigInteger, revision=sa.BigInteger, vector=sa.LargeBinary),
    )
    op.create_index("vectors_by_shelf", "vectors", ["shelf", "revision"])

    statements = _sqlite() if op.get_bind().dialect.name == "sqlite" else _postgresql()
    for statement in statements:
        op.execute(statement)
    op.execute("INSERT INTO unindexed (seq, scope) SELECT seq, scope FROM entries")


def _sqlite() -> list[str]:
    return [
        "CREATE TRIGGER queue_for_index AFTER INSERT ON entries"
        " BEGIN INSERT INTO unindexed (seq, scope) VALUES (new.seq, new.scope); END",
        *(
            f"CREATE VIRTUAL TABLE {table}_fts USING fts5"
            "(tokens, content='', detail=none, columnsize=0, tokenize=\"ascii tokenchars '_'\")"
            for table in SEARCHED_TABLES
        ),
    ]


def _postgresql() -> list[str]:
    statements = [
        "CREATE FUNCTION queue_for_index() RETURNS trigger LANGUAGE plpgsql AS"
        " $$ BEGIN INSERT INTO unindexed (seq, scope) VALUES (new.seq, new.scope); RETURN NULL; END $$",
        "CREATE TRIGGER queue_for_index AFTER INSERT ON entries"
        " FOR EACH ROW EXECUTE FUNCTION queue_for_index()",
    ]
    for table in SEARCHED_TABLES:
        statements += [
            f"CREATE TABLE {table}_fts (rowid bigint PRIMARY KEY, tokens tsvector NOT NULL)",
            # Every search reads the whole pending list, so it is kept short.
            f"CREATE INDEX {table}_by_token ON {table}_fts USING gin (tokens)"
            " WITH (gin_pending_list_limit = 64)",
            # The planner's samples would keep copies of words that were later forgotten.
            f"ALTER TABLE {table}_fts ALTER tokens SET STATISTICS 0",
            f"ALTER TABLE {table} ALTER terms SET STATISTICS 0",
        ]
    return [
        *statements,
        "ALTER TABLE indexed_entries ALTER speaker SET STATISTICS 0",
        "ALTER TABLE vectors ALTER vector SET STATISTICS 0",
    ]
