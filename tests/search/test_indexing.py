import threading
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa

from refold.memory.search import indexing
from refold.memory.search.background import BackgroundIndexer
from refold.memory.search.index import Index
from refold.store import index_writes
from refold.store.database import Database
from refold.store.index_schema import passages, unindexed
from refold.store.log import append
from tests.search.logbook import Logbook, entries_of


def count(database, table):
    with database.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def test_a_search_indexes_only_what_it_may_read(database, index, log):
    log.add("stranger", scope="")
    log.add("neighbour", scope="other")
    mine = log.add("walrus", scope="")
    assert len(index.search("walrus", "", ancestors=mine)) == 1
    assert count(database, unindexed) == 2


def test_catch_up_soon_indexes_on_another_thread(database, index, log, monkeypatch):
    started, threads, add = threading.Event(), [], index_writes.add_entries

    def add_and_tell(*arguments):
        threads.append(threading.current_thread())
        started.set()
        add(*arguments)

    monkeypatch.setattr(index_writes, "add_entries", add_and_tell)
    log.add("walrus")
    index.catch_up_soon("team")
    assert started.wait(30)
    index.close()
    assert (count(database, unindexed), count(database, passages)) == (0, 1)
    assert [(thread.daemon, thread.is_alive()) for thread in threads] == [(True, False)]


def test_background_work_survives_a_failure_and_is_shared_between_scopes(caplog):
    done = threading.Event()

    def work(scope):
        if scope == "broken":
            raise OSError("disk full")
        while scope == "endless":
            yield
        done.set()

    background = BackgroundIndexer(work)
    for scope in ("broken", "endless", "small"):
        background.request(scope)
    assert done.wait(30)
    background.stop()
    assert "disk full" in caplog.text


def test_writers_with_their_own_connections_index_each_entry_once(database, index, request):
    location = database.path or request.getfixturevalue("postgres_url")

    def write(number):
        own = Database(location)
        for turn in range(5):
            Logbook(own).add(f"walrus {number} {turn}")
            Index(own).catch_up("team")
        own.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert len(index.search("walrus", "team", limit=100)) == 20
    with database.read() as connection:
        assert index_writes.find_shelf(connection, "team", "log").size == 20


def test_an_entry_that_commits_after_a_later_one_is_indexed(postgres_url):
    database = Database(postgres_url)
    index = Index(database)
    with database.write() as slow:
        append(slow, entries_of(["walrus early"]))
        Logbook(database).add("walrus late")
        assert len(index.search("walrus", "team")) == 1
    assert len(index.search("walrus", "team")) == 2
    database.close()


def test_an_entry_removed_while_it_is_analysed_stays_out(database, index, log, monkeypatch):
    written, analyse = log.add("walrus"), indexing._analyse

    def remove_then_analyse(*arguments):
        with database.write() as connection:
            index.remove(connection, written)
        return analyse(*arguments)

    monkeypatch.setattr(indexing, "_analyse", remove_then_analyse)
    index.catch_up("team")
    assert count(database, passages) == 0
