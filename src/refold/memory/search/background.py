"""One daemon thread that works through scopes, and exists only while there is work."""

import logging
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from refold import forking

logger = logging.getLogger("refold")

_IDLE_SECONDS = 5.0
_LONGEST_PAUSE = 2.0  # seconds, so that constant searches do not stop the work
_indexers: "weakref.WeakSet[BackgroundIndexer]" = weakref.WeakSet()


class BackgroundIndexer:
    def __init__(self, work: Callable[[str], Iterator[None]]) -> None:
        """`work` yields wherever it may be stopped, and starts again from the store."""
        self._work = work
        self.reset()
        _indexers.add(self)

    def reset(self) -> None:
        """To no thread and no work, as a forked child must be: what was queued is its parent's to do."""
        self._scopes: dict[str, None] = {}
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._stopping = False
        self._pauses = 0

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While this thread computes, another waits for its turn after every row that it reads."""
        with self._changed:
            self._pauses += 1
        try:
            yield
        finally:
            with self._changed:
                self._pauses -= 1
                self._changed.notify()

    def request(self, scope: str) -> None:
        with self._changed:
            self._scopes[scope] = None
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="refold-index", daemon=True)
                self._thread.start()
            self._changed.notify()

    def stop(self) -> None:
        """Wait for the step in hand. The rest stays queued in the store."""
        with self._changed:
            thread, self._stopping = self._thread, True
            self._changed.notify()
        if thread is not None and thread is not threading.current_thread():
            thread.join()
        with self._changed:
            self._stopping = False

    def _run(self) -> None:
        while (scope := self._next_scope()) is not None:
            try:
                self._take_turn(scope)
            except Exception:
                logger.exception("indexing in the background failed; the next search will try again")

    def _next_scope(self) -> str | None:
        with self._changed:
            self._changed.wait_for(lambda: self._scopes or self._stopping, _IDLE_SECONDS)
            if self._stopping or not self._scopes:
                self._thread = None
                return None
            scope = next(iter(self._scopes))
            del self._scopes[scope]
            return scope

    def _take_turn(self, scope: str) -> None:
        """A scope with a backlog gives way to any other that is waiting."""
        steps = self._work(scope)
        while _take_step(steps):
            with self._changed:
                self._changed.wait_for(lambda: self._stopping or not self._pauses, _LONGEST_PAUSE)
                if self._stopping or self._scopes:
                    self._scopes[scope] = None
                    return


def _take_step(steps: Iterator[None]) -> bool:
    with forking.deferred():
        return next(steps, False) is None


def _reset_all() -> None:
    for indexer in _indexers:
        indexer.reset()


forking.in_child(_reset_all)
