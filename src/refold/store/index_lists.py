"""Lists of any length as one parameter, so that a statement is built once and takes one round trip."""

from collections.abc import Collection
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class _List(sa.TypeDecorator[Collection[Any]]):
    impl = sa.types.NullType
    cache_ok = True

    def process_bind_param(self, value: Collection[Any] | None, dialect: sa.Dialect) -> Any:
        items = list(value or ())
        return msgspec.json.encode(items).decode() if dialect.name == "sqlite" else items


class _Rows(FunctionElement[Any]):
    """A subquery with a row for each item of a list, in the column `value`."""

    inherit_cache = True
    item_type: str


class _Numbers(_Rows):
    inherit_cache = True
    item_type = "bigint"


class _Texts(_Rows):
    inherit_cache = True
    item_type = "text"


@compiles(_Rows)
def _compile_rows(element: _Rows, compiler: SQLCompiler, **options: Any) -> str:
    items = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "sqlite":
        return f"(SELECT value FROM json_each({items}))"
    return f"(SELECT unnest(CAST({items} AS {element.item_type}[])) AS value)"


def among(
    column: sa.ColumnElement[Any], values: Collection[Any] | sa.BindParameter[Any]
) -> sa.ColumnElement[bool]:
    """`IN`, for values that are given now or for a parameter made by `list_named`."""
    items = values if isinstance(values, sa.BindParameter) else sa.literal(list(values), _List())
    rows = _Numbers if isinstance(column.type, sa.Integer) else _Texts
    return column.bool_op("IN")(rows(items))


def list_named(name: str) -> sa.BindParameter[Any]:
    return sa.bindparam(name, type_=_List())


def texts(name: str) -> sa.FromClause:
    """A table called `name`, of the texts in the parameter `name`."""
    return _Texts(list_named(name)).alias(name)
