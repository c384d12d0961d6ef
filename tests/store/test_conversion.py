"""A store of 0.1.0 whose conversion is killed."""

import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from refold.store.database import Database
from tests.memory.support import rows_of
from tests.released.conftest import unpacked

# The conversion packs every message, then every blob, then every call.
KILLED = """
import itertools, os, signal, sys
from refold.store import packing
from refold.store.database import Database

pack, packed = packing.pack, itertools.count()

def pack_or_die(plain, **options):
    if next(packed) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    return pack(plain, **options)

packing.pack = pack_or_die
with Database(sys.argv[1]).read():
    pass
"""
BULKY = {"entries": ["body"], "blobs": ["body"], "calls": ["view", "decision"]}


def as_released(location):
    url = f"sqlite:///{location}" if isinstance(location, Path) else location.replace(":", "+psycopg:", 1)
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT version_num FROM refold_version").scalar() == "0003"
        return {
            table: set(
                map(tuple, connection.exec_driver_sql(f"SELECT id, {', '.join(columns)} FROM {table}"))
            )
            for table, columns in BULKY.items()
        }


@pytest.fixture
def released(location):
    if isinstance(location, Path):
        location.write_bytes(unpacked("sqlite.db"))
    else:
        with psycopg.connect(location) as connection:
            connection.execute(unpacked("postgresql.sql"))
    return location


def test_a_killed_conversion_changes_nothing_and_the_next_keeps_every_byte(released):
    before = as_released(released)
    for values in (300, 1_000):
        assert (
            subprocess.run([sys.executable, "-c", KILLED, released, str(values)]).returncode
            == -signal.SIGKILL
        )
        assert as_released(released) == before

    with closing(Database(released)) as database:
        for table, columns in BULKY.items():
            rows = {tuple(row[name] for name in ("id", *columns)) for row in rows_of(database, table)}
            assert rows == before[table]
