"""The ledger: every pass that a provider billed."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from refold.store.log import storable
from refold.store.prepared import prepared, with_all_columns
from refold.store.schema import passes


class PassRow(msgspec.Struct, frozen=True):
    call: str
    scope: str
    session: str
    at: float
    kind: str
    model: str
    input: int
    cache_read: int
    cache_write: int
    cache_write_long: int
    output: int
    dollars: float | None


SELECT_PASSES = sa.select(*(passes.c[name] for name in PassRow.__struct_fields__))
_INSERT = prepared(with_all_columns(passes.insert()))


def add(connection: sa.Connection, rows: Sequence[PassRow]) -> None:
    _INSERT.write(connection, [storable(row) for row in rows])
