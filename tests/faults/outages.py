"""Ways to put a store out of order for the length of a block. Each yields the words of its error."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import sqlalchemy as sa


@contextmanager
def _limited(pragma, lifted):
    """SQLite's own limits, on every connection. They raise what a real disk does."""
    limited = []

    def limit(connection, *_):
        connection.execute(pragma)
        limited.append(connection)

    sa.event.listen(sa.Pool, "checkout", limit)
    try:
        yield
    finally:
        sa.event.remove(sa.Pool, "checkout", limit)
        for connection in limited:
            try:
                connection.execute(lifted)
            except sqlite3.ProgrammingError:
                continue  # it was closed


@contextmanager
def sqlite_full(path):
    with _limited("PRAGMA max_page_count = 1", "PRAGMA max_page_count = 1000000"):
        yield "disk is full"


@contextmanager
def sqlite_read_only(path):
    with _limited("PRAGMA query_only = ON", "PRAGMA query_only = OFF"):
        yield "readonly"


@contextmanager
def sqlite_locked(path):
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield "locked"


@contextmanager
def sqlite_damaged(path):
    """The file is overwritten, and later replaced by a backup."""
    backup = Path(f"{path}.backup")
    with closing(sqlite3.connect(path)) as store:
        store.execute("VACUUM INTO ?", (str(backup),))
        store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    # In another process, as closing a file drops all of this one's locks on it.
    overwrite = "import sys; file = open(sys.argv[1], 'r+b'); file.seek(100); file.write(b'?' * 300_000)"
    subprocess.run([sys.executable, "-c", overwrite, path], check=True)
    yield "malformed"
    for suffix in ("-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    backup.replace(path)


@contextmanager
def disk_full(path):
    """For a small file system of the test's own."""
    ballast = path.with_name("ballast")
    with closing(sqlite3.connect(path)) as store:
        store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    room = os.statvfs(path)
    ballast.write_bytes(bytes(room.f_bavail * room.f_bsize))
    yield "disk"
    ballast.unlink()


@contextmanager
def postgresql_locked(url):
    with psycopg.connect(url) as other:
        other.execute("LOCK TABLE entries, calls, records")
        yield "lock timeout"


@contextmanager
def postgresql_read_only(url):
    """As after a failover to a standby."""
    with psycopg.connect(url, autocommit=True) as other:
        name = other.info.dbname
        other.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        other.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid != pg_backend_pid()"
        )
        yield "read-only"
        other.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
