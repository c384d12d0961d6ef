"""Schema versions. A file in `versions/` is named after its revision: `0001_log.py` is 0001."""

import sqlite3
import threading
import time
from pathlib import Path

import sqlalchemy as sa

from refold.errors import StoreError

_FOLDER = Path(__file__).parent
_POSTGRESQL_LOCK = 0x7265666F6C64
_alembic_in_use = threading.Lock()  # Alembic keeps its context in module globals


def upgrade(engine: sa.Engine, name: str) -> None:
    revisions = sorted(path.name[:4] for path in (_FOLDER / "versions").glob("[0-9]*.py"))
    with engine.connect() as connection:
        current = _revision(connection, name)
        if current == revisions[-1]:
            return
        if current is not None and current not in revisions:
            raise StoreError(
                f"the store {name} was written by a newer refold (format {current}); upgrade refold"
            )
        _migrate(connection)


def _revision(connection: sa.Connection, name: str) -> str | None:
    tables = sa.inspect(connection).get_table_names()
    if "refold_version" in tables:
        return connection.scalar(sa.text("SELECT version_num FROM refold_version"))  # type: ignore[no-any-return]
    if tables and connection.dialect.name == "sqlite":
        raise StoreError(f"{name} is another program's database, not a refold store")
    return None


def _migrate(connection: sa.Connection) -> None:
    # Importing Alembic takes a third of a second, so only a store that needs it pays.
    from alembic import command
    from alembic.config import Config

    with _alembic_in_use:
        if connection.dialect.name == "sqlite":
            _use_write_ahead_log(connection)
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_POSTGRESQL_LOCK)))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        command.upgrade(config, "head")
        connection.commit()


def _use_write_ahead_log(connection: sa.Connection) -> None:
    """SQLite does not wait for this lock, so processes that create one store together must retry."""
    for remaining in reversed(range(100)):
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        except sa.exc.OperationalError as error:
            if not remaining or getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.05)
