"""Opening a store, and its transactions."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from refold.errors import StoreError
from refold.store import migrations

Connection = sa.Connection  # for callers, who only pass it back to the queries here

LOCK_WAIT_SECONDS = 5.0
_OPEN_WAIT_SECONDS = 15.0
# A server that has vanished is given up within about half a minute, and not after the system's two hours.
_POSTGRESQL_TIMEOUTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}


def default_location() -> str:
    return os.environ.get("REFOLD_STORE") or str(platformdirs.user_data_path("refold") / "refold.db")


class Database:
    """Opens on first use and again after a failure, so it works as soon as the store does."""

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        location = os.fspath(location or default_location())
        self.path = None if "://" in location else Path(location).expanduser().absolute()
        self._location = location
        self._engine: sa.Engine | None = None
        self._file: int | None = None  # the inode that the engine has open
        self._opening = threading.RLock()
        # SQLite polls for its write lock, which is slow and unfair; threads queue here instead.
        self._writing = threading.RLock()

    @property
    def name(self) -> str:
        """The location, without a password."""
        return str(self.path or _postgresql_url(self._location).set(query={}))

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._failures(), self._open().connect() as connection:
            yield connection

    @contextmanager
    def write(self, *, durable: bool = False) -> Iterator[sa.Connection]:
        """One transaction, committed unless the block raises.

        A `durable` one also survives a power cut. The log need not: clients send their history again.
        """
        with self._failures(), self._turn_to_write(), self._open().begin() as connection:
            if self.path:
                if connection.info.get("durable", False) != durable:
                    connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    connection.info["durable"] = durable
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            engine.dispose()

    def _turn_to_write(self) -> AbstractContextManager[None]:
        if not self.path:
            return nullcontext()
        return self._holding(self._writing, LOCK_WAIT_SECONDS, "database is locked")

    @contextmanager
    def _holding(self, lock: "threading.RLock", seconds: float, otherwise: str) -> Iterator[None]:
        if not lock.acquire(timeout=seconds):
            raise StoreError(f"cannot use the store {self.name}: {otherwise}")
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, OSError) as error:
            self.close()  # its connections may be to a file that is being replaced, or to a standby
            cause = str(getattr(error, "orig", None) or error).partition("\n")[0]
            raise StoreError(f"cannot use the store {self.name}: {cause}") from error

    def _open(self) -> sa.Engine:
        if self._engine is not None and self._file != self._inode():
            self.close()  # SQLite would go on writing to a file that was deleted or replaced
        if engine := self._engine:
            return engine
        # Behind a server that does not answer, threads must not each wait out the others' attempts.
        with self._holding(self._opening, _OPEN_WAIT_SECONDS, "it does not answer"):
            if engine := self._engine:
                return engine
            engine = _sqlite_engine(self.path) if self.path else _postgresql_engine(self._location)
            try:
                migrations.upgrade(engine, self.name)
            except BaseException:
                engine.dispose()
                raise
            self._file, self._engine = self._inode(), engine
            return engine

    def _inode(self) -> int | None:
        try:
            return self.path.stat().st_ino if self.path else None
        except FileNotFoundError:
            return None


def _sqlite_engine(path: Path) -> sa.Engine:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its side files the same mode
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
        hide_parameters=True,
        max_overflow=-1,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def _postgresql_url(location: str) -> sa.URL:
    with suppress(ValueError, SQLAlchemyError):  # their messages may quote the password
        if location.startswith(("postgresql://", "postgres://")):
            return sa.make_url(location)
    raise StoreError("a store is a file path or a postgresql:// URL")


def _postgresql_engine(location: str) -> sa.Engine:
    url = _postgresql_url(location).set(drivername="postgresql+psycopg")
    try:
        engine = sa.create_engine(
            url.set(query={**_POSTGRESQL_TIMEOUTS, **url.query}), pool_pre_ping=True, hide_parameters=True
        )
    except ImportError as error:
        raise StoreError("a PostgreSQL store needs refold's `postgres` extra") from error

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(f"SET lock_timeout = {int(1000 * LOCK_WAIT_SECONDS)}")
        connection.commit()

    return engine


def insert_new(connection: sa.Connection, table: sa.Table) -> sa.Insert:
    """An insert that passes over rows which are already there."""
    return _insert_new(connection.dialect.name, table)


@cache
def _insert_new(dialect: str, table: sa.Table) -> sa.Insert:
    if dialect == "sqlite":
        return table.insert().prefix_with("OR IGNORE")
    from sqlalchemy.dialects.postgresql import insert

    return insert(table).on_conflict_do_nothing()
