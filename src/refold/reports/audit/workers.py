"""Reading many files on every core, with a bounded amount of work under way."""

import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from refold.errors import InvalidInput, RefoldError

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

Result = TypeVar("Result")

_WORTH_PROCESSES = 16_000_000  # bytes
_BYTES_PER_BATCH = 6_000_000
_FILES_PER_BATCH = 100
_BATCHES_UNDER_WAY = 32
_MOST_PROCESSES = 8  # one process prices what they all read


class Workers:
    def __init__(self, size: int, jobs: int | None) -> None:
        self._pool: ProcessPoolExecutor | None = None
        jobs = jobs or (min(os.cpu_count() or 1, _MOST_PROCESSES) if size >= _WORTH_PROCESSES else 1)
        if jobs > 1:
            import multiprocessing
            from concurrent import futures

            # A fork is ready at once, but is safe only on Linux and before there are other threads.
            can_fork = sys.platform == "linux" and threading.active_count() == 1
            context = multiprocessing.get_context("fork" if can_fork else "spawn")
            self._pool = futures.ProcessPoolExecutor(jobs, context, _prepare)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def map(
        self, read: Callable[[Path], Result], sizes: Mapping[Path, int]
    ) -> Iterator[tuple[Path, Result | InvalidInput]]:
        """Each file's result or refusal, in order. The work starts at once, not at the first `next`."""
        pool, batches = self._pool, _batches(sizes)
        if pool is None:
            return (pair for path in sizes for pair in _read_batch(read, [path]))
        under_way: deque[Future[list[tuple[Path, Result | InvalidInput]]]] = deque()

        def start() -> None:
            while len(under_way) < _BATCHES_UNDER_WAY and (batch := next(batches, None)):
                under_way.append(pool.submit(_read_batch, read, batch))

        def results() -> Iterator[tuple[Path, Result | InvalidInput]]:
            from concurrent.futures import BrokenExecutor

            try:
                while under_way:
                    yield from under_way.popleft().result()
                    start()
            except BrokenExecutor as error:
                raise RefoldError("a process that was reading files was killed; try --jobs 1") from error

        start()
        return results()


def _prepare() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
    gc.disable()  # decoded JSON has no cycles


def _batches(sizes: Mapping[Path, int]) -> Iterator[list[Path]]:
    batch: list[Path] = []
    total = 0
    for path, size in sizes.items():
        batch.append(path)
        total += size
        if total >= _BYTES_PER_BATCH or len(batch) == _FILES_PER_BATCH:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def _read_batch(
    read: Callable[[Path], Result], paths: list[Path]
) -> list[tuple[Path, Result | InvalidInput]]:
    results: list[tuple[Path, Result | InvalidInput]] = []
    for path in paths:
        try:
            results.append((path, read(path)))
        except InvalidInput as error:
            # Without its traceback, which would keep the file's contents in memory.
            results.append((path, type(error)(str(error).removeprefix(f"{path}: "))))
    return results
