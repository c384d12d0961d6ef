"""The sweep writes to SQLite's file itself, so SQLite's own integrity check is the judge."""

import random
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

from refold.store.database import Database
from refold.store.sweeping import sweep

CHURN = """
import random, sqlite3, sys
store, choices = sqlite3.connect(sys.argv[1], timeout=30), random.Random(int(sys.argv[2]))
store.execute("PRAGMA synchronous = OFF")
for _ in range(400):
    with store:
        rows = [(choices.randbytes(8).hex() + "." * choices.randrange(300),) for _ in range(20)]
        store.executemany("INSERT INTO words VALUES (?)", rows)
        some = "SELECT word FROM words WHERE word > ? LIMIT 10"
        store.execute(f"DELETE FROM words WHERE word IN ({some})", rows[0])
        store.execute("UPDATE total SET n = n + 20 - changes()")
"""


def words_in(path):
    return set(re.findall(rb"<[qxzvjkw]{12}>", path.read_bytes()))


def test_it_clears_the_copies_that_secure_delete_leaves(tmp_path):
    choices = random.Random(0)
    words = [f"<{''.join(choices.choices('qxzvjkw', k=12))}>" for _ in range(20_000)]
    with closing(Database(tmp_path / "store.db")) as database:
        with database.write() as connection:
            connection.exec_driver_sql("CREATE TABLE words (word TEXT PRIMARY KEY, rest TEXT)")
            rows = [(word, "." * (choices.randrange(250) or 9_000)) for word in words]
            connection.exec_driver_sql("INSERT INTO words VALUES (?, ?)", rows)
            connection.exec_driver_sql(
                "DELETE FROM words WHERE word = ?", [(word,) for word in sorted(words[5_000:])]
            )
        database.close()
        kept = {word.encode() for word in words[:5_000]}
        assert words_in(database.path) > kept

        with closing(sqlite3.connect(database.path)) as other:
            other.execute("SELECT * FROM words").fetchall()  # it now has the untidy pages in its cache
            assert sweep(database)
            with other:
                other.execute("UPDATE words SET rest = replace(rest, '.', ',')")
            assert other.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert other.execute("SELECT word, replace(rest, ',', '.') FROM words").fetchall() == rows[:5_000]
    assert words_in(database.path) == kept


def test_it_harms_nothing_while_other_processes_write(tmp_path):
    with closing(Database(tmp_path / "store.db")) as database:
        with database.write() as connection:
            connection.exec_driver_sql("CREATE TABLE words (word TEXT PRIMARY KEY)")
            connection.exec_driver_sql("CREATE TABLE total AS SELECT 0 AS n")
        writers = [subprocess.Popen([sys.executable, "-c", CHURN, database.path, seed]) for seed in "12"]
        while any(writer.poll() is None for writer in writers):
            sweep(database)
        assert [writer.returncode for writer in writers] == [0, 0]
        with database.read() as connection:
            assert connection.exec_driver_sql("PRAGMA integrity_check").all() == [("ok",)]
            assert connection.exec_driver_sql("SELECT count(*) = (SELECT n FROM total) FROM words").scalar()
