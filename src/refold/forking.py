"""Making `fork` safe. A child has none of its parent's other threads, so it must inherit nothing half done.

A fork therefore waits until no other thread is at work in refold, and holds off those that are about to be.
"""

import logging  # before the hooks below are registered, so that threads can still log while a fork waits
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

PATIENCE_SECONDS = 15.0

_changed = threading.Condition()
_at_work: dict[object, int] = {}  # the thread of each open block
_forking: set[int] = set()
_locks: "weakref.WeakSet[threading.Lock]" = weakref.WeakSet()
_held: list[threading.Lock] = []
_before: list[Callable[[bool], None]] = []


@contextmanager
def deferred() -> Iterator[None]:
    """Another thread's fork waits for the end of this block. Blocks may nest."""
    block, thread = object(), threading.get_ident()
    with _changed:
        while _forking and thread not in _forking and thread not in _at_work.values():
            _changed.wait()
        _at_work[block] = thread
    try:
        yield
    finally:
        with _changed:
            _at_work.pop(block, None)
            if _forking:
                _changed.notify_all()


def lock() -> threading.Lock:
    """A lock that is never held in a new child. Its holder must take no other, and begin no transaction."""
    new = threading.Lock()
    with _changed:
        _locks.add(new)
    return new


def before(prepare: Callable[[bool], None]) -> None:
    """`prepare` is told whether all work has ended, which it has unless patience ran out."""
    _before.append(prepare)


def in_child(reset: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def _pause() -> None:
    thread = threading.get_ident()
    _changed.acquire()
    _forking.add(thread)
    if not _changed.wait_for(lambda: _forking.issuperset(_at_work.values()), PATIENCE_SECONDS):
        logging.getLogger("refold").warning("A fork stopped waiting for a thread that is using the store.")
    for prepare in _before:
        prepare(not _at_work)
    _held.extend(each for each in list(_locks) if each.acquire(timeout=PATIENCE_SECONDS))


def _resume_parent() -> None:
    while _held:
        _held.pop().release()
    _forking.discard(threading.get_ident())
    _changed.notify_all()
    _changed.release()


def _resume_child() -> None:
    global _changed
    _changed = threading.Condition()
    for shared in (_at_work, _forking, _held):
        shared.clear()
    for each in _locks:
        if each.locked():
            each.release()
    if sys.version_info < (3, 12):
        _unlock_cached_properties()


def _unlock_cached_properties() -> None:
    """Python 3.11 computes each under a lock that all instances of its class share."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("refold.")]
    for kind in (value for module in modules for value in vars(module).values() if isinstance(value, type)):
        for member in vars(kind).values():
            if type(member) is cached_property:
                vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume_parent, after_in_child=_resume_child)
