"""The few statements that every model call runs, compiled once and handed straight to the driver.

SQLAlchemy still writes them for each database. Its work around each execution takes several times as long as
such a statement does.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler

Values = Mapping[str, Any]
T = TypeVar("T")


class _Compiled(NamedTuple):
    sql: str
    fixed: Values  # the values that the statement brings itself, and None for the others
    order: Sequence[str] | None  # if the driver takes them by position
    writers: Sequence[tuple[str, Callable[[Any], Any]]]
    readers: Sequence[tuple[int, Callable[[Any], Any]]]

    def bound(self, values: Values) -> Any:
        values = {**self.fixed, **values}
        for name, write in self.writers:
            values[name] = write(values[name])
        return tuple(map(values.__getitem__, self.order)) if self.order is not None else values


class Prepared:
    """Of the columns' types only our own convert a value, so SQLite gives a boolean back as a number."""

    def __init__(self, statement: Callable[[str], sa.ClauseElement]) -> None:
        """`statement` is given the name of the database's dialect."""
        self._statement = statement
        self._compiled: dict[str, _Compiled] = {}

    def rows(self, connection: sa.Connection, **values: Any) -> list[list[Any]]:
        compiled = self._for(connection.dialect)

        def fetch(cursor: Any) -> list[list[Any]]:
            return list(map(list, cursor.execute(compiled.sql, compiled.bound(values)).fetchall()))

        rows = _with_cursor(connection, fetch)
        for row in rows:
            for index, read in compiled.readers:
                row[index] = read(row[index])
        return rows

    def write(self, connection: sa.Connection, rows: Sequence[Values]) -> int:
        """Once for each of `rows`. Gives the number of rows that were changed."""
        compiled = self._for(connection.dialect)

        def execute(cursor: Any) -> int:
            if len(rows) == 1:
                cursor.execute(compiled.sql, compiled.bound(rows[0]))
            else:
                cursor.executemany(compiled.sql, map(compiled.bound, rows))
            return int(cursor.rowcount)

        return _with_cursor(connection, execute) if rows else 0

    def _for(self, dialect: sa.Dialect) -> _Compiled:
        if dialect.name not in self._compiled:
            self._compiled[dialect.name] = _compile(self._statement(dialect.name), dialect)
        return self._compiled[dialect.name]


def prepared(statement: sa.ClauseElement) -> Prepared:
    return Prepared(lambda _: statement)


def with_all_columns(insert: sa.Insert) -> sa.Insert:
    """Each takes the value of its own name, but for the serial number."""
    columns = (column for column in insert.table.columns if column.name != "seq")
    return insert.values({each.name: sa.bindparam(each.name, None, each.type) for each in columns}).inline()


def _compile(statement: sa.ClauseElement, dialect: sa.Dialect) -> _Compiled:
    compiled = statement.compile(dialect=dialect)
    assert isinstance(compiled, SQLCompiler)
    columns = statement.selected_columns if isinstance(statement, sa.Select) else ()
    writers = [
        (name, partial(bind.type.process_bind_param, dialect=dialect))
        for bind, name in compiled.bind_names.items()
        if isinstance(bind.type, sa.TypeDecorator)
    ]
    readers = [
        (index, partial(column.type.process_result_value, dialect=dialect))
        for index, column in enumerate(columns)
        if isinstance(column.type, sa.TypeDecorator)
    ]
    return _Compiled(compiled.string, compiled.params or {}, compiled.positiontup, writers, readers)


def _with_cursor(connection: sa.Connection, use: Callable[[Any], T]) -> T:
    driver, dialect = connection.connection, connection.dialect
    if dialect.name != "sqlite" and not connection.in_transaction():  # SQLite reads outside of any
        connection.begin()
    try:
        with closing(driver.cursor()) as cursor:
            return use(cursor)
    except dialect.loaded_dbapi.Error as error:
        if dialect.is_disconnect(error, driver, None):
            connection.invalidate()
        raise DBAPIError(None, None, error) from error
