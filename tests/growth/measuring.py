"""Whether work grows in line with its input.

It compares this thread's CPU time at two sizes, so other load on the machine hardly matters. Growth counts
as too fast only if every attempt shows it.
"""

import gc
import signal
import time
from contextlib import contextmanager

FACTOR = 10
MOST_GROWTH = 35  # in line is 10, and quadratic is 100
ATTEMPTS = 4
PATIENCE = 3.0  # seconds of CPU for one reading

CHARACTERS = " \n\r\ta" + "A1_-./\\\"'`<>[](){}#*=:,;@!|$" + "é中😀\u0301\x1b\x00"


class _Stalled(BaseException):
    """Not an `Exception`, which refold would log and carry on from."""


@contextmanager
def _patience():
    def give_up(*_):
        raise _Stalled

    earlier = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


def _seconds(job):
    with _patience():
        start = time.thread_time()
        job()
        return time.thread_time() - start


def excess(prepare, size, negligible):
    """None if the job that `prepare(size)` gives grows in line, or is done within `negligible` seconds."""
    small = large = float("inf")
    try:
        for _ in range(ATTEMPTS):
            large = min(large, _seconds(prepare(size * FACTOR)))
            if large < negligible:
                return None
            small = _seconds(prepare(size))
            if large < MOST_GROWTH * small:
                return None
    except _Stalled:
        return f"over {PATIENCE} s"
    return f"{small * 1e3:.2f} ms, and {large * 1e3:.2f} ms at {FACTOR} times the size"
