"""Eight writers share a scope, and are killed over and over. `--kills 208` is the full run."""

import multiprocessing
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import wait

from refold import Refold
from tests.faults import writer
from tests.faults.support import is_archived

WRITERS = 8


def test_kills_lose_no_acknowledged_record_and_no_session(location, tmp_path, request):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([writer.__name__, "alembic.command", "psycopg"])
    polling = threading.Lock()  # starting a process polls the others, and an exit code can be read only once
    lives = -(-request.config.getoption("kills") // WRITERS)

    def live(folder, phase, seed):
        steps, working = processes.Pipe(duplex=False)
        process = processes.Process(target=writer.live, args=(location, folder, phase, seed, working))
        with polling:
            process.start()
        working.close()
        if phase == "from outside" and steps.poll(120):
            time.sleep(random.Random(seed).random())
            with polling:
                process.kill()
        wait([process.sentinel])
        with polling:
            process.join()
            return process.exitcode

    def keep_alive(number):
        folder = tmp_path / f"writer{number}"
        folder.mkdir()
        for life in range(lives):
            phase = writer.PHASES[(number + life) % len(writer.PHASES)]
            assert live(folder, phase, f"{number} {life}") == -signal.SIGKILL, phase
        assert live(folder, None, "") == 0
        return folder

    with ThreadPoolExecutor(WRITERS) as pool:
        folders = list(pool.map(keep_alive, range(WRITERS)))

    acknowledged = {text for folder in folders for text in (folder / "acknowledged").read_text().splitlines()}
    with Refold(location, "team") as refold:
        assert acknowledged <= {record.text for record in refold.records()}
        assert all(text in {hit.text for hit in refold.recall(text, kind="record")} for text in acknowledged)
        assert all(is_archived(refold, writer.load(folder)["history"][:-1]) for folder in folders)
        sessions = refold.sessions(1_000)
        folds = sum(call.decision.fold for session in sessions for call in refold.calls(session))
        if refold.engine.database.path:
            with refold.engine.database.read() as connection:
                assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
    assert folds >= WRITERS
    print(f"{lives * WRITERS} kills, {len(acknowledged)} acknowledged records, {folds} folds")
