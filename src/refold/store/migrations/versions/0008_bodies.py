"""Messages move to a table that holds each once, and all that is bulky is compressed.

The index is emptied, since its terms are compressed and its tokens salted. It fills again as it is used.
"""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op

from refold.store.bodies import key_of, rows_for
from refold.store.packing import pack

revision = "0008"
down_revision = "0007"

_ROWS_AT_A_TIME = 100


def upgrade() -> None:
    op.create_table(
        "bodies",
        sa.Column("id", sa.LargeBinary, primary_key=True),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("attachment", sa.LargeBinary),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.add_column("blobs", sa.Column("size", sa.BigInteger))
    op.add_column("shelves", sa.Column("salt", sa.LargeBinary))
    op.execute("INSERT INTO counters (name, value) VALUES ('sweeps', 0)")
    _empty_the_index()
    _compress()
    for table, column in (("bodies", "attachment"), ("entries", "body")):
        given = sa.text(f"{column} IS NOT NULL")
        op.create_index(f"{table}_by_{column}", table, [column], sqlite_where=given, postgresql_where=given)
    for table in ("calls", "tombstones"):
        op.create_index(f"{table}_by_scope", table, ["scope"])


def _empty_the_index() -> None:
    tables = ["passages", "indexed_records", "indexed_entries", "vectors", "unindexed"]
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    if is_sqlite:
        for table in tables:
            op.execute(f"DELETE FROM {table}")
        for postings in ("passages_fts", "indexed_records_fts"):
            op.execute(f"INSERT INTO {postings} ({postings}) VALUES ('delete-all')")
    else:
        op.execute(f"TRUNCATE {', '.join(tables)}, passages_fts, indexed_records_fts")
    op.execute("ALTER TABLE passages DROP COLUMN terms")
    op.add_column("passages", sa.Column("terms", sa.LargeBinary, nullable=False, server_default=""))
    # The planner's samples would keep copies of what was later forgotten.
    for table, column in (
        () if is_sqlite else (("passages", "terms"), ("bodies", "data"), ("shelves", "salt"))
    ):
        op.execute(f"ALTER TABLE {table} ALTER {column} SET STATISTICS 0")
    op.execute("UPDATE shelves SET size = 0, revision = revision + 1, stale = (name = 'records')")
    op.execute("INSERT INTO unindexed (seq, scope) SELECT seq, scope FROM entries")
    for rows in _batches("shelves", "id"):
        _run(
            "UPDATE shelves SET salt = :salt WHERE id = :id",
            [{"id": id_, "salt": os.urandom(16)} for (id_,) in rows],
        )


def _compress() -> None:
    for rows in _batches("entries", "seq", "scope", "body"):
        kept = [(seq, key_of(scope, body), scope, body) for seq, scope, body in rows if body is not None]
        _run(
            "UPDATE entries SET body = :key WHERE seq = :seq",
            [{"seq": row[0], "key": row[1]} for row in kept],
        )
        _run(
            "INSERT INTO bodies VALUES (:id, :size, :attachment, :data) ON CONFLICT DO NOTHING",
            rows_for({key: (scope, body) for _, key, scope, body in kept}),
        )
    for rows in _batches("blobs", "id", "body"):
        packed = [{"id": id_, "body": pack(body), "size": len(body)} for id_, body in rows]
        _run("UPDATE blobs SET body = :body, size = :size WHERE id = :id", packed)
    for rows in _batches("calls", "seq", "view", "decision"):
        packed = [{"seq": seq, "view": pack(view), "decision": pack(why)} for seq, view, why in rows]
        _run("UPDATE calls SET view = :view, decision = :decision WHERE seq = :seq", packed)


def _batches(table: str, key: str, *columns: str) -> Iterator[Sequence[Any]]:
    first = sa.table(table, *map(sa.column, (key, *columns))).select().order_by(key).limit(_ROWS_AT_A_TIME)
    query = first
    while rows := op.get_bind().execute(query).all():
        yield rows
        query = first.where(sa.column(key) > rows[-1][0])


def _run(statement: str, rows: list[dict[str, Any]]) -> None:
    if rows:
        op.get_bind().execute(sa.text(statement), rows)
