"""What each upstream has shown that it takes and refuses."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from refold.store.database import insert_new
from refold.store.schema import lessons

_OF_SERVER = sa.select(lessons.c.name, lessons.c.value, lessons.c.until).where(
    lessons.c.server == sa.bindparam("server")
)


class Lesson(NamedTuple):
    value: int
    until: float


def read(connection: sa.Connection, server: str) -> dict[str, Lesson]:
    rows = connection.execute(_OF_SERVER, {"server": server})
    return {name: Lesson(value, until) for name, value, until in rows}


def write(connection: sa.Connection, server: str, learnt: Mapping[str, Lesson]) -> None:
    connection.execute(lessons.delete().where(lessons.c.server == server, lessons.c.name.in_(learnt)))
    rows = [{"server": server, "name": name, **lesson._asdict()} for name, lesson in learnt.items()]
    connection.execute(insert_new(connection, lessons), rows)
