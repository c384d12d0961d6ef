"""The tables of the log, the ledger and the records. A change here needs a migration."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    text,
)

from refold.store.packing import Packed

metadata = MetaData()

Serial = BigInteger().with_variant(Integer, "sqlite")
# Refs are looked up as ranges of ids, which needs byte order.
Id = String().with_variant(String(collation="C"), "postgresql")

# Partial indexes are partial on PostgreSQL too. Saying so here would load its dialect for every command.

_HAS_ECHO, _STANDS_IN = text("echo IS NOT NULL"), text("stands_for IS NOT NULL")
_ATTACHED, _KEPT = text("attachment IS NOT NULL"), text("body IS NOT NULL")

# Messages, as compressed JSON. `id` is a digest of the scope and the message.
bodies = Table(
    "bodies",
    metadata,
    Column("id", LargeBinary, primary_key=True),
    Column("size", BigInteger, nullable=False),  # before compression
    Column("attachment", LargeBinary),  # the row that holds its images and documents
    Column("data", LargeBinary, nullable=False),
    Index("bodies_by_attachment", "attachment", sqlite_where=_ATTACHED),
)

# A scope of "" is no scope. Times are seconds since the epoch.
entries = Table(
    "entries",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("id", Id, nullable=False, unique=True),
    Column("parent", Id),
    Column("scope", Id, nullable=False),
    Column("session", Id, nullable=False),
    Column("position", Integer, nullable=False),
    Column("dialect", String, nullable=False),
    Column("role", String, nullable=False),
    Column("at", Double, nullable=False),
    Column("body", LargeBinary),  # its id in `bodies`; null once forgotten
    # These keys outlive the body, so that a message which is sent again is known to have been erased.
    Column("path", BigInteger),  # of all that the client had sent, up to and with this message
    Column("echo", BigInteger),  # of a reply that refold relayed
    Column("digest", BigInteger),  # of the message alone
    Column("stands_for", Id),  # the entry of which this is a version that the client changed
    Column("amended", Boolean),  # a text has been erased from the body
    Index("entries_by_path", "path"),
    Index("entries_by_echo", "echo", sqlite_where=_HAS_ECHO),
    Index("entries_by_stands_for", "stands_for", sqlite_where=_STANDS_IN),
    Index("entries_by_body", "body", sqlite_where=_KEPT),
    Index("entries_by_session", "session"),
    Index("entries_by_scope", "scope", "seq"),
    Index(
        "forgotten_entries",
        "scope",
        "id",
        sqlite_where=text("body IS NULL"),
    ),
    sqlite_autoincrement=True,
)

# The entries and records of branches that their session has left, by a rewind or a cancelled turn.
abandoned = Table(
    "abandoned",
    metadata,
    Column("id", Id, primary_key=True),
    Column("scope", Id, nullable=False),
    Column("session", Id, nullable=False),
    Index("abandoned_by_session", "session"),
)

# What refold itself put in a window: checkpoints, hidden turns, previews, and each preamble.
blobs = Table(
    "blobs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("scope", Id, nullable=False),
    Column("session", Id),  # null for a preamble, which sessions share
    Column("entry", Id),  # the entry that this stands in for, if any
    Column("body", Packed, nullable=False),
    Column("size", BigInteger, default=lambda insert: len(insert.get_current_parameters()["body"])),
    Index("blobs_by_scope", "scope"),
    Index("blobs_by_session", "session"),
)

# One row for each request of a client.
calls = Table(
    "calls",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("id", Id, nullable=False),
    Column("scope", Id, nullable=False),
    Column("session", Id, nullable=False),
    Column("label", Text),  # the host's own name for the session
    Column("at", Double, nullable=False),
    Column("dialect", String, nullable=False),
    Column("model", Text, nullable=False),
    Column("status", Integer, nullable=False),
    Column("request", Id, nullable=False),  # the last entry of the request
    Column("reply", Id),  # the last entry of the reply
    Column("length", Integer, nullable=False),  # of the request, in entries
    Column("seal", String, nullable=False),
    Column("preamble", Id, nullable=False),
    Column("view", Packed, nullable=False),
    Column("decision", Packed, nullable=False),
    Column("link", Id),  # how a request that goes on from a summary or a stored response finds this call
    Column("outcome", Double),  # how the session's task went, on its first call
    Index("calls_by_id", "id", unique=True),
    Index("calls_by_link", "link", sqlite_where=text("link IS NOT NULL")),
    Index("calls_by_reply", "reply"),
    Index("calls_by_request", "request", "preamble"),
    Index("calls_by_scope", "scope"),
    Index("calls_by_session", "session", "seq"),
    Index("calls_by_label", "label", "seq", sqlite_where=text("label IS NOT NULL")),
)

# The ledger: one row for each pass that the provider billed.
passes = Table(
    "passes",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("call", Id, nullable=False),
    Column("scope", Id, nullable=False),
    Column("session", Id, nullable=False),
    Column("at", Double, nullable=False),
    Column("kind", String, nullable=False),
    Column("model", Text, nullable=False),
    Column("input", BigInteger, nullable=False),
    Column("cache_read", BigInteger, nullable=False),
    Column("cache_write", BigInteger, nullable=False),
    Column("cache_write_long", BigInteger, nullable=False),
    Column("output", BigInteger, nullable=False),
    Column("dollars", Double),  # null where the price is unknown
    Index("passes_by_session", "session"),
)

# "erasures" rises with each forget, which tells every process to check what it holds.
counters = Table(
    "counters",
    metadata,
    Column("name", String, primary_key=True),
    Column("value", BigInteger, nullable=False),
)

# What each model at each upstream has shown that it takes. `server` is a digest.
lessons = Table(
    "lessons",
    metadata,
    Column("server", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("value", BigInteger, nullable=False),
    Column("until", Double, nullable=False),
)


_UNSUPERSEDED = text("superseded_at IS NULL")
_KEYED, _DISPUTING = text("key IS NOT NULL"), text("disputes IS NOT NULL")

records = Table(
    "records",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("id", Id, nullable=False, unique=True),
    Column("lineage", Id, nullable=False),
    Column("version", Integer, nullable=False),
    Column("scope", Id, nullable=False),
    Column("kind", String, nullable=False),
    Column("text", Text, nullable=False),
    Column("identity", Id, nullable=False),
    Column("author", String, nullable=False),
    Column("source", String, nullable=False),
    Column("at", Double, nullable=False),
    Column("pinned", Boolean, nullable=False),
    Column("entry", Id),
    Column("session", Id),
    Column("quote", Text),
    Column("reason", Text),
    Column("path", Id),
    Column("superseded_at", Double),
    Column("key", Text),
    Column("tags", Text),  # a JSON object
    Column("expires", Double),
    Column("disputes", Id),
    Index("records_by_key", "scope", "key", sqlite_where=_KEYED),
    Index("records_by_disputes", "disputes", sqlite_where=_DISPUTING),
    Index("records_by_lineage", "lineage", "version", unique=True),
    Index("records_by_scope", "scope", "pinned", "superseded_at"),
    Index("records_by_entry", "entry"),
    Index("records_by_session", "session"),
    Index(
        "current_records",
        "scope",
        "identity",
        unique=True,
        sqlite_where=_UNSUPERSEDED,
    ),
)

# What was forgotten, so that an older export cannot bring it back: a record's version or a session or, with
# no id, a whole scope or some text in one. An erased scope is named by a digest, here and in `entries`.
tombstones = Table(
    "tombstones",
    metadata,
    Column("id", Id, primary_key=True),
    Column("kind", String, primary_key=True),
    Column("scope", Id, primary_key=True),
    Column("at", Double, nullable=False),
    Index("tombstones_by_scope", "scope"),
)
