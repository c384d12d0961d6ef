import pytest
import sqlalchemy as sa

from refold.store import index_schema
from refold.store.schema import entries
from tests.store.traces import postgresql_files, readable


def stored_bytes(database):
    if not database.path:
        return postgresql_files(database, but=["bodies"])
    with database.read() as connection:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return readable(database.path.read_bytes())


@pytest.mark.parametrize("whole_scope", [False, True])
def test_purge_leaves_no_trace_of_what_was_removed(database, index, log, whole_scope):
    kept = log.add("walrus", scope="other")
    for number in range(10):
        log.add(f"filler {number}")
        index.catch_up("team")
    secret = log.add("ZQXJVK walrus")
    index.catch_up("team")
    waiting = log.add("ZQXJVK again")
    with database.write() as connection:
        index.add_record(connection, "record", "team", "WKPFGH walrus")
    assert all(term in stored_bytes(database) for term in (b"zqxjvk", b"wkpfgh"))

    with database.write() as connection:
        if whole_scope:
            index.remove_scope(connection, "team")
        else:
            index.remove(connection, [*secret, *waiting, "record", "unknown"])
    index.purge()

    assert index.search("zqxjvk", "team") == index.search_records("wkpfgh", ["team"]) == []
    assert not any(term in stored_bytes(database) for term in (b"qxjvk", b"kpfgh"))
    assert [item.entry_id for item in index.search("walrus", "other")] == kept
    assert bool(index.search("filler", "team")) != whole_scope


def test_a_removed_scope_leaves_no_rows_and_can_be_used_again(database, index, log):
    log.add("walrus")
    index.catch_up("team")
    with database.write() as connection:
        index.add_record(connection, "record", "team", "walrus")
        index.remove_scope(connection, "team")
        tables = [table for table in vars(index_schema).values() if isinstance(table, sa.Table)]
        assert [row for table in tables for row in connection.execute(table.select())] == []
    again = log.add("walrus")
    assert [item.entry_id for item in index.search("walrus", "team")] == again


def test_an_entry_without_a_body_is_never_returned(database, index, log):
    log.add("walrus indexed")
    index.catch_up("team")
    log.add("walrus waiting")
    with database.write() as connection:
        connection.execute(entries.update().values(body=None))
    assert index.search("walrus", "team") == []
