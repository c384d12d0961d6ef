"""A record's own key, tags, expiry and dispute. The digest that was called its key is now its identity."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

Id = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def upgrade() -> None:
    op.execute("ALTER TABLE records RENAME COLUMN key TO identity")
    for name, kind in (("key", sa.Text()), ("tags", sa.Text()), ("expires", sa.Double()), ("disputes", Id)):
        op.add_column("records", sa.Column(name, kind))
    for name in ("key", "disputes"):
        given = sa.text(f"{name} IS NOT NULL")
        leading = ["scope"] if name == "key" else []
        op.create_index(
            f"records_by_{name}", "records", [*leading, name], sqlite_where=given, postgresql_where=given
        )
