"""Clearing SQLite's files of erased text, without rewriting them.

`secure_delete` zeroes a deleted row, but not the older copies that SQLite left when it rearranged a page.
Those lie in the gap between a page's cell pointers and its cells, which SQLite never reads, and which only
a VACUUM of the whole file would clear. So the gaps are zeroed here, in place. The layout of a page is in
section 1.6 of SQLite's "Database File Format".
"""

import io
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from refold import forking
from refold.store import database as databases
from refold.store.database import Database
from refold.store.erase import rewrite_files
from refold.store.schema import counters

_HEADER = struct.Struct(">B2xHH")  # the kind of page, the number of cells, and where the cells begin
_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}  # by the kind of tree page
# Every other page opens with a page number, whose first byte is then too low to be taken for a kind.
_MOST_PAGES = 2 << 24
_PAGES_PER_READ = 256
_PAGES_PER_LOCK = 2_000
_PATIENCE_MILLISECONDS = 50  # writers wait too while the log waits for a reader

_sweeping = forking.lock()
_files: dict[tuple[int, int, int], io.FileIO] = {}


def sweep(database: Database) -> bool:
    """False if readers or writers never let the write-ahead log be emptied."""
    assert database.path
    with database.read() as connection, _sweeping, _impatient(connection):
        size, count = (_pragma(connection, name) for name in ("page_size", "page_count"))
        # The pointer maps that `auto_vacuum` adds can open like tree pages.
        if count < _MOST_PAGES and not _pragma(connection, "auto_vacuum"):
            version = _pragma(connection, "data_version")
            if not _sweep(connection, database.path, size):
                return False
            # Another's write can give an untidy page a new number between its finding and its clearing.
            return version == _pragma(connection, "data_version") or _sweep(connection, database.path, size)
    return rewrite_files(database)


def _sweep(connection: sa.Connection, path: Path, size: int) -> bool:
    if not any(_emptied_log(connection) for _ in _attempts()):
        return False
    file = _opened(path)
    untidy = list(_untidy_pages(file, size))  # under no lock, so each is read again before it is written
    for start in range(0, len(untidy), _PAGES_PER_LOCK):
        if not any(_locked_with_empty_log(connection, path) for _ in _attempts()):
            return False
        for offset in untidy[start : start + _PAGES_PER_LOCK]:
            file.seek(offset)
            if gap := _untidy_gap(file.read(size), 0, size):
                file.seek(offset + gap.start)
                file.write(bytes(len(gap)))
        # A commit makes every other connection drop the pages that it has cached, and might write back.
        connection.execute(
            counters.update().where(counters.c.name == "sweeps").values(value=counters.c.value + 1)
        )
        connection.commit()
        os.fsync(file.fileno())
    return True


def _untidy_pages(file: io.FileIO, size: int) -> Iterator[int]:
    """Their offsets. The first page holds only the schema."""
    offset = file.seek(size)
    while pages := file.read(size * _PAGES_PER_READ):
        whole = range(0, len(pages) - size + 1, size)
        yield from (offset + start for start in whole if _untidy_gap(pages, start, size))
        offset += len(pages)


def _untidy_gap(pages: bytes, start: int, size: int) -> range | None:
    if len(pages) < start + size or pages[start] not in _HEADER_SIZES:
        return None
    kind, cells, end = _HEADER.unpack_from(pages, start)
    first, end = _HEADER_SIZES[kind] + 2 * cells, end or 65_536
    if first < end <= size and not pages.startswith(bytes(end - first), start + first):
        return range(first, end)
    return None


def _locked_with_empty_log(connection: sa.Connection, path: Path) -> bool:
    """Then the file is the whole store, and nobody can write to it."""
    if not _emptied_log(connection):
        return False
    try:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    except sa.exc.OperationalError:
        return False
    if Path(f"{path.resolve()}-wal").stat().st_size == 0:
        return True
    connection.rollback()
    return False


def _emptied_log(connection: sa.Connection) -> bool:
    _pragma(connection, "wal_checkpoint(PASSIVE)")  # most of the work, while others go on writing
    return not _pragma(connection, "wal_checkpoint(TRUNCATE)")


def _attempts() -> Iterator[None]:
    deadline = time.monotonic() + databases.LOCK_WAIT_SECONDS
    yield
    while time.monotonic() < deadline:
        time.sleep(_PATIENCE_MILLISECONDS / 1000)
        yield


@contextmanager
def _impatient(connection: sa.Connection) -> Iterator[None]:
    _pragma(connection, f"busy_timeout = {_PATIENCE_MILLISECONDS}")
    try:
        yield
    finally:
        connection.invalidate()  # with its cached pages


def _pragma(connection: sa.Connection, text: str) -> int:
    return int(connection.exec_driver_sql(f"PRAGMA {text}").scalar_one())


def _opened(path: Path) -> io.FileIO:
    """It stays open until it is deleted: closing it would drop the locks of this process's connections."""
    for key in [key for key, file in _files.items() if not os.fstat(file.fileno()).st_nlink]:
        _files.pop(key).close()
    status = path.stat()
    key = os.getpid(), status.st_dev, status.st_ino
    if key not in _files:
        _files[key] = io.FileIO(path, "r+")
    return _files[key]
