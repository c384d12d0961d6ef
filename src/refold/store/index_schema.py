"""The tables of the search index. All of it is derived from the log and the records."""

import os

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    String,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

from refold.store.packing import PackedText
from refold.store.schema import Id, Serial, metadata

_LINKED = text("call IS NOT NULL")

# Filled by a trigger on `entries`. A high-water mark would miss rows that PostgreSQL commits out of order.
unindexed = Table(
    "unindexed",
    metadata,
    Column("seq", Serial, primary_key=True, autoincrement=False),
    Column("scope", Id, nullable=False),
    Index("unindexed_by_scope", "scope", "seq"),
)

# A shelf is what is searched together: a scope's log, a scope's records, or one session that has no scope.
# Its id is part of each of its tokens, so a search never reads another shelf's postings.
shelves = Table(
    "shelves",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("scope", Id, nullable=False),
    Column("name", Id, nullable=False),
    Column("size", BigInteger, nullable=False),  # in passages or records
    Column("revision", BigInteger, nullable=False),  # rises with each change, in the order of commits
    Column("languages", Text, nullable=False, server_default=""),  # of its variants, with spaces between
    Column("stale", Boolean, nullable=False, server_default=false()),  # its records are to be indexed again
    Column("salt", LargeBinary, default=lambda: os.urandom(16)),  # of its tokens
    UniqueConstraint("scope", "name", name="shelves_by_name"),
    sqlite_autoincrement=True,
)

indexed_entries = Table(
    "indexed_entries",
    metadata,
    Column("seq", Serial, primary_key=True, autoincrement=False),
    Column("shelf", BigInteger, nullable=False),
    Column("session", Id, nullable=False),
    Column("position", Integer, nullable=False),
    Column("role", String, nullable=False),
    Column("at", Double, nullable=False),
    Column("speaker", Text, nullable=False),  # the terms of their name
    Column("size", Integer, nullable=False),  # in passages
    Column("embedded", Boolean, nullable=False),
    Index("indexed_entries_by_place", "session", "position"),
    Index("indexed_entries_by_shelf", "shelf", "embedded", "seq"),
)

passages = Table(
    "passages",
    metadata,
    Column("id", Serial, primary_key=True, autoincrement=False),
    Column("kind", String, nullable=False),  # a role, "call", "tool" or "host"
    Column("start", Integer, nullable=False),  # in the message's text
    Column("stop", Integer, nullable=False),
    Column("asks", Boolean, nullable=False),  # it is a question or a call, which the next turn answers
    Column("terms", PackedText, nullable=False),  # in order, with spaces between
    Column("call", BigInteger),  # a key that a call's first passage shares with those of its output
    Index("passages_by_call", "call", sqlite_where=_LINKED),
)

indexed_records = Table(
    "indexed_records",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("record", Id, nullable=False, unique=True),
    Column("shelf", BigInteger, nullable=False),
    Column("terms", Text, nullable=False),
    Column("vector", LargeBinary),
    Index("indexed_records_by_shelf", "shelf"),
    sqlite_autoincrement=True,
)

vectors = Table(
    "vectors",
    metadata,
    Column("passage", Serial, primary_key=True, autoincrement=False),
    Column("shelf", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),  # the shelf's, when this was added
    Column("vector", LargeBinary, nullable=False),
    Index("vectors_by_shelf", "shelf", "revision"),
)
