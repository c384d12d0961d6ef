"""Connecting to each kind of database, and what becomes of the connections at a fork."""

import os
import sqlite3
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from refold import forking
from refold.errors import StoreError, missing_extra

# A server that has vanished is given up within about half a minute, and not after the system's two hours.
_POSTGRESQL_TIMEOUTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}

in_use: set[sa.Connection] = set()
_engines: weakref.WeakSet[sa.Engine] = weakref.WeakSet()
_open_files: "weakref.WeakSet[_SqliteConnection]" = weakref.WeakSet()


class _SqliteConnection(sqlite3.Connection):
    def __init__(self, path: str, *arguments: Any, **options: Any) -> None:
        super().__init__(path, *arguments, **options)
        self.process, self.file = os.getpid(), Path(path).stat()
        _open_files.add(self)

    def close(self) -> None:
        if self.process == os.getpid():
            _open_files.discard(self)
            super().close()


def sqlite_engine(path: Path, lock_seconds: float) -> sa.Engine:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its side files the same mode
    # SQLite would take the parent's locks on the file for this process's own, and writes would be lost.
    if any(each.process != os.getpid() and os.path.samestat(each.file, path.stat()) for each in _listed()):
        raise StoreError(
            f"cannot use the store {path}: it was open when this process was forked; close it before the fork"
        )
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": lock_seconds, "isolation_level": None, "factory": _SqliteConnection},
        hide_parameters=True,
        max_overflow=-1,
        pool_use_lifo=True,  # a connection drops its cache of pages whenever another has written
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")

    _engines.add(engine)
    return engine


def postgresql_url(location: str) -> sa.URL:
    with suppress(ValueError, SQLAlchemyError):  # their messages may quote the password
        if location.startswith(("postgresql://", "postgres://")):
            return sa.make_url(location)
    raise StoreError("a store is a file path or a postgresql:// URL")


def postgresql_engine(location: str, lock_seconds: float) -> sa.Engine:
    url = postgresql_url(location).set(drivername="postgresql+psycopg")
    try:
        engine = sa.create_engine(
            url.set(query={**_POSTGRESQL_TIMEOUTS, **url.query}), pool_pre_ping=True, hide_parameters=True
        )
    except ImportError as error:
        raise StoreError(f"a PostgreSQL store needs {missing_extra('postgres')}") from error
    lock_timeout = f"lock_timeout = {int(1000 * lock_seconds)}"

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, record: Any) -> None:
        # A pooler such as pgbouncer makes up the process id that it announces. Behind one, a setting or a
        # prepared statement would stay with a server connection that the next transaction may not get.
        [server] = connection.execute("SELECT pg_backend_pid()").fetchone()
        record.info["pooled"] = server != connection.info.backend_pid
        if record.info["pooled"]:
            connection.prepare_threshold = None
        else:
            connection.execute(f"SET {lock_timeout}")
        connection.commit()

    @sa.event.listens_for(engine, "begin")
    def configure_transaction(connection: sa.Connection) -> None:
        if connection.info["pooled"]:
            connection.exec_driver_sql(f"SET LOCAL {lock_timeout}")

    _engines.add(engine)
    return engine


def abandon(inherited: object) -> None:
    """Keep it from being collected, even at exit: that would roll back or close what is the parent's."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _listed() -> list[_SqliteConnection]:
    while True:
        with suppress(RuntimeError):  # another thread has just connected
            return list(_open_files)


def _disconnect(all_idle: bool) -> None:
    """A child shares no connection if none is open. The parent's come back as they are needed."""
    for engine in list(_engines):
        engine.dispose()
    for connection in _listed() if all_idle else ():
        connection.close()


def _abandon_connections() -> None:
    for connection in (*in_use, *_listed()):
        abandon(connection)


forking.before(_disconnect)
forking.in_child(_abandon_connections)
