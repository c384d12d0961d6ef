"""The keys by which a request finds its entries, and the branches that a session has left."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_ID = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def upgrade() -> None:
    for name in ("path", "echo", "digest"):
        op.add_column("entries", sa.Column(name, sa.BigInteger))
    op.add_column("entries", sa.Column("stands_for", _ID))
    op.add_column("entries", sa.Column("amended", sa.Boolean))
    # An id was the hash of all that the client had sent, which is what a path is.
    connection = op.get_bind()
    if connection.dialect.name == "sqlite":
        connection.connection.driver_connection.create_function("path_of", 1, lambda id_: int(id_[:15], 16))  # type: ignore[union-attr]
        op.execute("UPDATE entries SET path = path_of(id)")
    else:
        op.execute("UPDATE entries SET path = CAST(CAST('x' || left(id, 15) AS bit(60)) AS bigint)")
    op.create_index("entries_by_path", "entries", ["path"])
    for name in ("echo", "stands_for"):
        given = sa.text(f"{name} IS NOT NULL")
        op.create_index(f"entries_by_{name}", "entries", [name], sqlite_where=given, postgresql_where=given)
    op.drop_index("calls_by_reply_key", "calls")
    op.execute("ALTER TABLE calls DROP COLUMN reply_key")
    op.create_table(
        "abandoned",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("scope", _ID, nullable=False),
        sa.Column("session", _ID, nullable=False),
    )
    op.create_index("abandoned_by_session", "abandoned", ["session"])
