"""Opening a store, and its transactions."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from refold.errors import StoreError
from refold.store import migrations

LOCK_WAIT_SECONDS = 5.0


def default_location() -> str:
    return os.environ.get("REFOLD_STORE") or str(platformdirs.user_data_path("refold") / "refold.db")


class Database:
    """Opens on first use, so a store that is out of order now is tried again on the next call."""

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        location = os.fspath(location or default_location())
        self.path = None if "://" in location else Path(location).expanduser().absolute()
        self._location = location
        self._engine: sa.Engine | None = None
        self._opening = threading.Lock()
        # SQLite polls for its write lock, which is slow and unfair; threads queue here instead.
        self._writing = threading.RLock()

    @property
    def name(self) -> str:
        """The location, without a password."""
        return str(self.path or sa.make_url(self._location).set(query={}))

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._failures(), self._open().connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One transaction, committed unless the block raises."""
        with self._failures(), self._turn_to_write(), self._open().begin() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        if self._engine is not None:
            self._engine.dispose()

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        if not self.path:
            yield
            return
        if not self._writing.acquire(timeout=LOCK_WAIT_SECONDS):
            raise StoreError(f"cannot use the store {self.name}: database is locked")
        try:
            yield
        finally:
            self._writing.release()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, OSError) as error:
            cause = str(getattr(error, "orig", None) or error).splitlines()[0]
            raise StoreError(f"cannot use the store {self.name}: {cause}") from error

    def _open(self) -> sa.Engine:
        if self._engine is None:
            with self._opening:
                if self._engine is None:
                    engine = _sqlite_engine(self.path) if self.path else _postgresql_engine(self._location)
                    try:
                        migrations.upgrade(engine, self.name)
                    except BaseException:
                        engine.dispose()
                        raise
                    self._engine = engine
        return self._engine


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


def _postgresql_engine(location: str) -> sa.Engine:
    if not location.startswith(("postgresql://", "postgres://")):
        raise StoreError("a store is a file path or a postgresql:// URL")
    url = sa.make_url(location).set(drivername="postgresql+psycopg")
    try:
        return sa.create_engine(
            url, pool_pre_ping=True, hide_parameters=True, connect_args={"connect_timeout": 5}
        )
    except ImportError as error:
        raise StoreError("a PostgreSQL store needs refold's `postgres` extra") from error


def insert_new(connection: sa.Connection, table: sa.Table) -> sa.Insert:
    """An insert that passes over rows which are already there."""
    if connection.dialect.name == "sqlite":
        return table.insert().prefix_with("OR IGNORE")
    from sqlalchemy.dialects.postgresql import insert

    return insert(table).on_conflict_do_nothing()
