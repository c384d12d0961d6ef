"""Opening a store, and its transactions."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from refold import forking
from refold.errors import StoreError
from refold.store import engines, migrations, redaction
from refold.store.location import default_location
from refold.store.prepared import Prepared, prepared, with_all_columns

Connection = sa.Connection  # for callers, who only pass it back to the queries here

LOCK_WAIT_SECONDS = 5.0
_OPEN_WAIT_SECONDS = 15.0
_LONGEST_PAUSE = 0.1  # SQLite's longest sleep between two tries at a lock
_IDS_PER_QUERY = 500
_Key = TypeVar("_Key", str, bytes)
_BEGIN_TO_WRITE = prepared(sa.text("BEGIN IMMEDIATE"))
_adopting = forking.lock()


class Database:
    """Opens on first use and again after a failure, so it works as soon as the store does."""

    def __init__(
        self, location: str | os.PathLike[str] | None = None, redact: redaction.Redact | None = None
    ) -> None:
        self.redactor = redaction.Redactor(redaction.configured() if redact is None else redact)
        location = os.fspath(location or default_location())
        self.path = None if "://" in location else Path(location).expanduser().absolute()
        self._location = location
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._engine: sa.Engine | None = None
        self._file: int | None = None  # the inode that the engine has open
        self._opening = threading.RLock()
        # SQLite polls for its write lock, which is slow and unfair; threads queue here instead.
        self._writing = threading.RLock()
        self._process = os.getpid()

    @property
    def name(self) -> str:
        """The location, without a password."""
        return str(self.path or engines.postgresql_url(self._location).set(query={}))

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._using(), self._connected() as connection:
            yield connection

    @contextmanager
    def look_up(self) -> Iterator[sa.Connection]:
        """A read that streams no rows. PostgreSQL is spared the two round trips of a transaction.

        Its driver also keeps the prepared statements, which it drops at every rollback.
        """
        with self.read() as connection:
            if not self.path and not connection.info["pooled"]:  # there, timeouts are set by transaction
                connection.execution_options(isolation_level="AUTOCOMMIT")
            yield connection

    @contextmanager
    def write(self, *, durable: bool = False) -> Iterator[sa.Connection]:
        """One transaction, committed unless the block raises.

        A `durable` one also survives a power cut. The log need not: clients send their history again.
        """
        with self._using(), self._turn_to_write(), self._connected() as connection, connection.begin():
            if self.path:
                if connection.info.get("durable", False) != durable:
                    connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    connection.info["durable"] = durable
                _BEGIN_TO_WRITE.rows(connection)
            yield connection

    @contextmanager
    def write_in_turn(self) -> Iterator[sa.Connection]:
        """One transaction of many. SQLite keeps no queue, so without a pause others would never get in."""
        with self.write() as connection:
            began = time.monotonic()
            yield connection
        if self.path:
            time.sleep(min(time.monotonic() - began, _LONGEST_PAUSE))

    def close(self) -> None:
        with forking.deferred():
            self._notice_fork()
            engine, self._engine = self._engine, None
            if engine is not None:
                engine.dispose()

    def _notice_fork(self) -> None:
        """By the process id, since some servers fork without telling Python."""
        if self._process != os.getpid():
            with _adopting:
                if self._process != os.getpid():
                    engines.abandon(self._engine)
                    self._start_afresh()

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        connection = self._open().connect()
        engines.in_use.add(connection)
        try:
            with connection:
                yield connection
        finally:
            engines.in_use.discard(connection)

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
    def _using(self) -> Iterator[None]:
        try:
            with forking.deferred():
                self._notice_fork()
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
            if self.path:
                engine = engines.sqlite_engine(self.path, LOCK_WAIT_SECONDS)
            else:
                engine = engines.postgresql_engine(self._location, LOCK_WAIT_SECONDS)
            engine.update_execution_options(redactor=self.redactor)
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


def redactor_of(connection: sa.Connection) -> redaction.Redactor:
    redactor: redaction.Redactor = connection.get_execution_options()["redactor"]
    return redactor


def chunks(ids: Sequence[_Key]) -> Iterator[Sequence[_Key]]:
    return (ids[start : start + _IDS_PER_QUERY] for start in range(0, len(ids), _IDS_PER_QUERY))


def insert_new(connection: sa.Connection, table: sa.Table) -> sa.Insert:
    """An insert that passes over rows which are already there."""
    return _insert_new(connection.dialect.name, table)


def prepared_insert_new(table: sa.Table) -> Prepared:
    return Prepared(lambda dialect: with_all_columns(_insert_new(dialect, table)))


@cache
def _insert_new(dialect: str, table: sa.Table) -> sa.Insert:
    if dialect == "sqlite":
        return table.insert().prefix_with("OR IGNORE")
    from sqlalchemy.dialects.postgresql import insert

    return insert(table).on_conflict_do_nothing()
