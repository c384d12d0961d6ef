"""Terms for more languages, and vectors for records. The index is emptied, and fills again as it is used."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("shelves", sa.Column("languages", sa.Text, nullable=False, server_default=""))
    op.add_column("shelves", sa.Column("stale", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("indexed_records", sa.Column("vector", sa.LargeBinary))
    tables = ["passages", "indexed_records", "indexed_entries", "vectors", "unindexed"]
    if op.get_bind().dialect.name == "sqlite":
        for table in tables:
            op.execute(f"DELETE FROM {table}")
        for postings in ("passages_fts", "indexed_records_fts"):
            op.execute(f"INSERT INTO {postings} ({postings}) VALUES ('delete-all')")
    else:
        op.execute(f"TRUNCATE {', '.join(tables)}, passages_fts, indexed_records_fts")
        op.execute("ALTER TABLE indexed_records ALTER vector SET STATISTICS 0")
    op.execute("UPDATE shelves SET size = 0, revision = revision + 1, stale = (name = 'records')")
    op.execute("INSERT INTO unindexed (seq, scope) SELECT seq, scope FROM entries")
