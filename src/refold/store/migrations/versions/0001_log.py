"""The log and the ledger."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
Id = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def upgrade() -> None:
    op.create_table(
        "entries",
        sa.Column("seq", Serial, primary_key=True),
        sa.Column("id", Id, nullable=False, unique=True),
        sa.Column("parent", Id),
        *_required(
            scope=Id, session=Id, position=sa.Integer, dialect=sa.String, role=sa.String, at=sa.Double
        ),
        sa.Column("body", sa.LargeBinary),
        sqlite_autoincrement=True,
    )
    op.create_index("entries_by_session", "entries", ["session"])
    op.create_index("entries_by_scope", "entries", ["scope", "seq"])
    forgotten = sa.text("body IS NULL")
    op.create_index(
        "forgotten_entries", "entries", ["scope", "id"], sqlite_where=forgotten, postgresql_where=forgotten
    )

    op.create_table(
        "blobs",
        sa.Column("id", Id, primary_key=True),
        *_required(scope=Id),
        sa.Column("session", Id),
        sa.Column("entry", Id),
        *_required(body=sa.LargeBinary),
    )
    op.create_index("blobs_by_scope", "blobs", ["scope"])
    op.create_index("blobs_by_session", "blobs", ["session"])

    op.create_table(
        "calls",
        sa.Column("seq", Serial, primary_key=True),
        *_required(id=Id, scope=Id, session=Id),
        sa.Column("label", sa.Text),
        *_required(at=sa.Double, dialect=sa.String, model=sa.Text, status=sa.Integer, request=Id),
        sa.Column("reply", Id),
        *_required(
            length=sa.Integer, seal=sa.String, preamble=Id, view=sa.LargeBinary, decision=sa.LargeBinary
        ),
        sa.Column("link", Id),
        sa.Column("reply_key", Id),
    )
    op.create_index("calls_by_reply_key", "calls", ["reply_key"])
    op.create_index("calls_by_id", "calls", ["id"], unique=True)
    op.create_index("calls_by_link", "calls", ["link"], sqlite_where=sa.text("link IS NOT NULL"))
    op.create_index("calls_by_reply", "calls", ["reply"])
    op.create_index("calls_by_request", "calls", ["request", "preamble"])
    op.create_index("calls_by_session", "calls", ["session", "seq"])
    op.create_index("calls_by_label", "calls", ["label", "seq"], sqlite_where=sa.text("label IS NOT NULL"))

    tokens = dict.fromkeys(
        ["input", "cache_read", "cache_write", "cache_write_long", "output"], sa.BigInteger
    )
    op.create_table(
        "passes",
        sa.Column("seq", Serial, primary_key=True),
        *_required(call=Id, scope=Id, session=Id, at=sa.Double, kind=sa.String, model=sa.Text, **tokens),
        sa.Column("dollars", sa.Double),
    )
    op.create_index("passes_by_session", "passes", ["session"])

    counters = op.create_table(
        "counters", sa.Column("name", sa.String, primary_key=True), *_required(value=sa.BigInteger)
    )
    op.bulk_insert(counters, [{"name": "erasures", "value": 0}])
