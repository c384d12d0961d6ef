"""A store that was in use before a fork, under gunicorn and multiprocessing, and behind pgbouncer."""

import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
import pytest
import sqlalchemy as sa

from refold import Refold, StoreError, forking
from refold.exchange.turn import Turn
from refold.memory import exporting
from refold.memory.masking import MASK, mask
from refold.memory.masks import scanner
from refold.memory.search import terms
from refold.store import index_writes
from refold.store.database import Database
from tests.exchange.support import Agent
from tests.memory.support import GITHUB_TOKEN, user

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


@pytest.fixture
def pgbouncer(postgres_url):
    """In transaction mode, with two server connections that take turns."""
    url = sa.make_url(postgres_url)
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "install pgbouncer"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        settings = Path(folder, "pgbouncer.ini")
        login = f"user={url.username}" + (f" password={url.password}" if url.password else "")
        settings.write_text(
            f"[databases]\n* = host={url.host} port={url.port or 5432} {login}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        as_user = ["--user", "nobody"] if os.getuid() == 0 else []  # it refuses to run as root
        with running([program, "--quiet", *as_user, settings]):
            wait_until(lambda: is_listening(port))
            yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)


@pytest.fixture(params=["sqlite", "postgres_url", "pgbouncer"])
def store(request, tmp_path):
    return str(tmp_path / "store.db") if request.param == "sqlite" else request.getfixturevalue(request.param)


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield
        finally:
            process.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def forked(job, *arguments):
    child = multiprocessing.get_context("fork").Process(target=job, args=arguments, daemon=True)
    child.start()
    return child


def succeeded(child):
    child.join(60)
    child.kill()
    return child.exitcode == 0


@contextmanager
def held_by_a_thread(block, seconds):
    taken, done = threading.Event(), threading.Event()

    def hold():
        with block:
            taken.set()
            done.wait(seconds)

    with ThreadPoolExecutor(1) as pool:
        holder = pool.submit(hold)
        taken.wait()
        yield
        done.set()
        holder.result()


def test_workers_of_a_preloaded_gunicorn_keep_every_write_and_see_only_their_tenant(store):
    def visit(tenant):
        workers = set()
        for number in range(10):
            worker, texts = client.get(f"/{tenant}/{number}").json()
            assert texts == [f"Fact {n} of {tenant}." for n in range(number + 1)]
            workers.add(worker)
        return workers

    tenants = ["ann", "bob", "cy", "di"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers=3", "--max-requests=8", f"--bind=fd://{listener.fileno()}"]
        command = [sys.executable, "-m", "gunicorn", *options, "tests.store.forked_app:app"]
        settings = {**os.environ, "REFOLD_STORE": store}
        with (
            running(command, env=settings, pass_fds=[listener.fileno()], cwd=Path(__file__).parents[2]),
            httpx2.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60) as client,
            ThreadPoolExecutor(4) as pool,
        ):
            assert len(set().union(*pool.map(visit, tenants))) > 3
    with Refold(store) as rf:
        assert [len(rf.records(scope=tenant)) for tenant in tenants] == [10] * 4


def test_what_workers_write_after_their_parent_has_closed_is_kept(store):
    def work(worker):
        go.wait()
        for number in range(10):
            rf.remember(f"Worker {worker}, fact {number}.")

    go = multiprocessing.get_context("fork").Event()
    with Refold(store, "acme") as rf:
        rf.remember("Written at start-up.")
        children = [forked(work, worker) for worker in range(2)]
    go.set()
    assert all(map(succeeded, children))
    with Refold(store, "acme") as rf:
        assert len(rf.records()) == 21


def test_a_fork_amid_busy_threads_gives_a_child_that_folds_and_indexes(store):
    def keep_busy(thread):
        count = 0
        while not stop.is_set():
            rf.remember(f"Thread {thread} wrote word{count}.", scope="busy")
            rf.ingest([user(f"Thread {thread} said word{count}.")], scope="busy")
            rf.engine.memory.index.catch_up_soon("busy")
            count += 1
        return count

    def is_indexed(scope):
        with rf.engine.database.read() as connection:
            return index_writes.find_shelf(connection, scope, "log")

    def work(number):
        agent.work_through_folds(1)
        assert not any(report.store_failed for report in agent.reports)
        rf.ingest([user("Herons nest here.")], scope=f"child{number}")
        rf.engine.memory.index.catch_up_soon(f"child{number}")
        wait_until(lambda: is_indexed(f"child{number}"))
        rf.close()

    agent, stop = Agent(store, scope="acme"), threading.Event()
    agent.work(2)
    with agent.refold as rf, ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(keep_busy, thread) for thread in range(2)]
        try:
            children = [time.sleep(0.1) or forked(work, number) for number in range(3)]
        finally:
            stop.set()
        assert all(map(succeeded, children))
        assert sum(each.result() for each in busy) == len(rf.records(scope="busy"))


def test_no_lock_that_another_thread_holds_stays_held_in_the_child(location):
    def work():
        agent.work()
        assert rf.recall(rf.remember("Egrets were wading.").text)
        assert mask(GITHUB_TOKEN) == MASK

    agent = Agent(location, scope="acme")
    agent.work()
    mask(GITHUB_TOKEN)
    with agent.refold as rf:
        blocks = [rf.engine.database.write(), rf.engine.blobs._lock, terms._stemming, scanner._scanning]
        blocks += [rf.engine.memory.index._background._changed, getattr(Turn.gauge, "lock", threading.Lock())]
        for block in blocks:
            with held_by_a_thread(block, 0.2):
                child = forked(work)
            assert succeeded(child)


def test_a_transaction_that_outlasts_a_forks_patience_is_not_harmed(location, monkeypatch):
    @contextmanager
    def writing():
        with database.write() as connection:
            connection.exec_driver_sql("INSERT INTO counters VALUES ('held', 1)")
            yield

    def count(database):
        with database.read() as connection:
            return connection.exec_driver_sql("SELECT count(*) FROM counters WHERE name = 'held'").scalar()

    def work():
        for each in (database, Database(location)):
            if database.path:
                with pytest.raises(StoreError, match="open when this process was forked"):
                    count(each)
            else:
                assert count(each) == 0
            each.close()

    monkeypatch.setattr(forking, "PATIENCE_SECONDS", 0.05)
    with closing(Database(location)) as database:
        with held_by_a_thread(writing(), 60):
            assert succeeded(forked(work))
        assert count(database) == 1


def test_behind_pgbouncer_nothing_stays_with_a_server_connection(pgbouncer):
    with Refold(pgbouncer, "acme") as rf, closing(Database(pgbouncer)) as other:
        with rf.engine.database.read() as first, other.read() as second:
            assert {each.scalar(sa.text("SHOW lock_timeout")) for each in (first, second)} == {"5s"}
        refs = [rf.ingest([user(f"Heron number {number}.")])[0] for number in range(12)]
        rf.forget(refs[0])
        assert len(rf.recall("heron", 20)) == 11
        assert b"".join(exporting.json_lines(rf.engine.memory)).count(b"Heron") == 11
    stranger = sa.create_engine(sa.make_url(pgbouncer).set(drivername="postgresql+psycopg"))
    left = sa.text("SELECT current_setting('lock_timeout'), count(*) FROM pg_prepared_statements")
    with stranger.connect() as first, stranger.connect() as second:
        assert {tuple(each.execute(left).one()) for each in (first, second)} == {("0", 0)}
    stranger.dispose()
