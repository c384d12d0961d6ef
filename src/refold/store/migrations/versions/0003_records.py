"""Records, and the tombstones of records and sessions."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
Id = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def _columns(*, nullable: bool, **types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name, kind in types.items()]


def upgrade() -> None:
    op.create_table(
        "records",
        sa.Column("seq", Serial, primary_key=True),
        sa.Column("id", Id, nullable=False, unique=True),
        *_columns(nullable=False, lineage=Id, version=sa.Integer, scope=Id, kind=sa.String, text=sa.Text),
        *_columns(
            nullable=False, key=Id, author=sa.String, source=sa.String, at=sa.Double, pinned=sa.Boolean
        ),
        *_columns(nullable=True, entry=Id, session=Id, quote=sa.Text, reason=sa.Text, path=Id),
        sa.Column("superseded_at", sa.Double),
    )
    op.create_index("records_by_lineage", "records", ["lineage", "version"], unique=True)
    op.create_index("records_by_scope", "records", ["scope", "pinned", "superseded_at"])
    op.create_index("records_by_entry", "records", ["entry"])
    op.create_index("records_by_session", "records", ["session"])
    current = sa.text("superseded_at IS NULL")
    op.create_index(
        "current_records",
        "records",
        ["scope", "key"],
        unique=True,
        sqlite_where=current,
        postgresql_where=current,
    )

    op.create_table(
        "tombstones",
        sa.Column("id", Id, primary_key=True),
        sa.Column("kind", sa.String, primary_key=True),
        sa.Column("scope", Id, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
    )
